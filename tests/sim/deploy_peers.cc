#include "tests/sim/deploy_peers.h"

#include <cstdlib>
#include <utility>

#include "server/net/bytes.h"
#include "tests/sim/fake_kernel.h"

namespace idlegate::sim::deploy {

std::string Numbered(size_t number, size_t size) {
  return std::to_string(number) + ":" + std::string(size, static_cast<char>('a' + number % 26)) +
         ".";
}

size_t NumberOf(const std::string& text) {
  const size_t number = std::strtoull(text.c_str(), nullptr, 10);
  const size_t least = Numbered(number, 0).size();
  Expect(text.size() >= least && text == Numbered(number, text.size() - least),
         "a message is damaged");
  return number;
}

void Wire::SayWebSocketFrame(int first_byte, const std::string& payload) {
  const int masked = side_ == Side::kClient ? 0x80 : 0;
  output_ += static_cast<char>(first_byte);
  output_ +=
      static_cast<char>(masked | (payload.size() < 126 ? static_cast<int>(payload.size()) : 126));
  if (payload.size() >= 126) AppendBigEndian(payload.size(), 2, output_);
  output_.append(masked != 0 ? 4 : 0, '\0').append(payload);
}

std::string Wire::TrackerFrame(const std::string& text) const {
  if (text == "LOGIN") return speech_.Login(speech_.Name(1)).echo;
  const Manners& manners = speech_.manners;
  // A device that must be welcomed first understands nothing else until then.
  if (text == "BANNED" && !manners.welcome.empty()) return manners.welcome;
  if (text == "WELCOME" && !manners.login_accepted.empty()) return manners.login_accepted;
  if (text != "PING" && text != "PONG") return speech_.Carry(side_, "[<" + text + ">]");
  const bool ping = text == "PING";
  if (!ping && !speech_.manners.answered) return {};
  return speech_.Heartbeat(side_, ping ? Frame::Kind::kPing : Frame::Kind::kPong, 1);
}

std::optional<std::string> Wire::TakeTrackerMessage() {
  const Frame found = input_.empty() ? Frame() : speech_.Scan(input_);
  if (found.size == 0) return std::nullopt;
  const std::string frame = input_.substr(0, found.size);
  input_.erase(0, found.size);
  if (found.kind != Frame::Kind::kData) return found.kind == Frame::Kind::kPing ? "PING" : "PONG";
  if (frame == TrackerFrame("LOGIN")) return "LOGIN";
  if (frame == speech_.manners.login_accepted) return "WELCOME";
  const size_t start = frame.find("[<") + 2;
  return frame.substr(start, frame.find(">]", start) - start);
}

void Wire::Say(const std::string& text, Random& random) {
  if (speech_.manners.acknowledges) {
    output_ += TrackerFrame(text);
  } else if (protocol_ == ProtocolKind::kLine) {
    output_ += text + "\n";
  } else if (protocol_ == ProtocolKind::kLength) {
    AppendBigEndian(text.size(), 4, output_);
    output_ += text;
  } else if (text == "PING" || text == "PONG") {
    SayWebSocketFrame(text == "PING" ? 0x89 : 0x8a, "");
  } else if (random.OneIn(4)) {
    SayWebSocketFrame(0x01, text.substr(0, 2));
    SayWebSocketFrame(0x80, text.substr(2));
  } else {
    SayWebSocketFrame(0x81, text);
  }
}

void Wire::SayClose(int code) {
  std::string payload;
  AppendBigEndian(code, 2, payload);
  SayWebSocketFrame(0x88, payload);
}

std::vector<std::string> Wire::Exchange(Random& random) {
  const auto some = [&] { return random.OneIn(3) ? random.Between(1, 40) : SIZE_MAX; };
  output_.erase(0, socket->PeerWrite(std::string_view(output_).substr(0, some())));
  input_ += socket->PeerRead(some());
  std::vector<std::string> messages;
  while (auto message = TakeMessage()) messages.push_back(std::move(*message));
  return messages;
}

std::optional<std::string> Wire::TakeMessage() {
  if (protocol_ == ProtocolKind::kWebSocket) return TakeWebSocketMessage();
  if (speech_.manners.acknowledges) return TakeTrackerMessage();
  const bool line = protocol_ == ProtocolKind::kLine;
  const size_t end = line                ? input_.find('\n')
                     : input_.size() < 4 ? std::string::npos
                                         : 3 + ReadBigEndian(input_.substr(0, 4));
  if (end >= input_.size()) return std::nullopt;
  std::string text = line ? input_.substr(0, end) : input_.substr(4, end - 3);
  input_.erase(0, end + 1);
  if (text.ends_with('\r')) text.pop_back();
  return text;
}

std::optional<std::string> Wire::TakeWebSocketMessage() {
  if (!upgraded_) {
    const size_t end = input_.find("\r\n\r\n");
    if (end == std::string::npos) return std::nullopt;
    input_.erase(0, end + 4);
    upgraded_ = true;
    return "HEAD";
  }
  while (input_.size() >= 2) {
    const uint8_t first = ByteAt(input_, 0);
    const size_t short_size = ByteAt(input_, 1) & 0x7f;
    const size_t header = 2 + (short_size == 126 ? 2 : 0) + (side_ == Side::kUpstream ? 4 : 0);
    if (input_.size() < header) break;
    const size_t size = short_size == 126 ? ReadBigEndian(input_.substr(2, 2)) : short_size;
    if (input_.size() < header + size) break;
    std::string payload = input_.substr(header, size);
    for (size_t i = 0; side_ == Side::kUpstream && i < size; ++i) {
      payload[i] = static_cast<char>(payload[i] ^ input_[header - 4 + i % 4]);
    }
    input_.erase(0, header + size);
    if (first == 0x88) return "CLOSE " + std::to_string(ReadBigEndian(payload.substr(0, 2)));
    if (first == 0x89 || first == 0x8a) return first == 0x89 ? "PING" : "PONG";
    Expect(((first & 0xf) == 0) != fragments_.empty(), "fragments of two messages are mixed");
    fragments_ += payload;
    if ((first & 0x80) != 0) return std::exchange(fragments_, {});
  }
  return std::nullopt;
}

}  // namespace idlegate::sim::deploy

#include "tests/protocol/conversation.h"

#include <algorithm>
#include <array>
#include <stdexcept>

namespace idlegate::testing {
namespace {

// The longest WebSocket header, and a heartbeat.
constexpr size_t kMostHeld = 14 + HeartbeatConfig::kMaxFrame;

void Expect(bool holds, const char* rule) {
  if (!holds) throw std::logic_error(rule);
}

void AddData(std::string_view bytes, Transcript& transcript, const char* kind = "data:") {
  if (bytes.empty()) return;
  if (transcript.empty() || !transcript.back().starts_with(kind)) {
    transcript.emplace_back(kind);
  }
  transcript.back() += bytes;
}

bool NoteOpening(const Opening& opening, Transcript& notes) {
  notes.insert(notes.end(), {std::to_string(static_cast<int>(opening.status)), opening.to_client,
                             opening.to_upstream, opening.identity.value_or("none")});
  return opening.status == Opening::Status::kAccepted;
}

}  // namespace

Conversation::Conversation(const ListenerConfig& listener)
    : config(std::make_shared<ListenerConfig>(listener)), protocol(Protocol::For(config)) {}

Opening Conversation::Greet(std::string_view& stream, const Splitter& split) {
  return Open(stream, split, [this](std::string_view input) {
    return protocol->ReadGreeting(state, input, peer, ready);
  });
}

Opening Conversation::Answer(std::string_view& stream, const Splitter& split) {
  return Open(stream, split,
              [this](std::string_view input) { return protocol->ReadAnswer(state, input); });
}

Opening Conversation::Open(std::string_view& stream, const Splitter& split,
                           const std::function<Opening(std::string_view)>& step) {
  for (size_t have = 0; have < stream.size();) {
    have += std::min(split(), stream.size() - have);
    while (have > 0) {
      // A copy of the exact size lets the sanitizer see a read past its end.
      const std::vector<char> input(stream.begin(), stream.begin() + have);
      Opening opening = step({input.data(), input.size()});
      AfterRead();
      if (opening.status == Opening::Status::kNeedMore) {
        if (opening.to_client.empty()) break;
        passed += opening.to_client;
        continue;
      }
      Expect(opening.size <= have, "an opening takes no more than it was given");
      const std::string_view taken = stream.substr(0, opening.size);
      stream.remove_prefix(taken.size());
      have -= taken.size();
      if (opening.status != Opening::Status::kPass) return opening;
      Expect(!taken.empty(), "a pass makes progress");
      passed += taken;
    }
  }
  return {};
}

Transcript Conversation::Read(Side from, std::string_view stream, const Splitter& split) {
  Transcript transcript;
  std::string held;
  while (!stream.empty()) {
    const std::string_view read = stream.substr(0, split());
    stream.remove_prefix(read.size());
    held += read;
    std::vector<char> input(held.begin(), held.end());
    size_t at = 0;
    while (at < input.size()) {
      const Piece piece = protocol->Next(state, from, std::span(input).subspan(at));
      if (piece.kind == Piece::Kind::kNeedMore) break;
      const bool only_ends = piece.kind == Piece::Kind::kData && mid_frame_[from] &&
                             piece.boundary == Boundary::kMessage;
      Expect(piece.kind == Piece::Kind::kError ||
                 ((piece.size > 0 || only_ends) && at + piece.size <= held.size()),
             "a piece is part of the input");
      mid_frame_[from] = piece.boundary == Boundary::kMidFrame;
      if (!Record(from, piece, {input.data() + at, piece.size}, transcript)) return transcript;
      at += piece.size;
    }
    held.assign(input.data() + at, input.size() - at);
    Expect(held.size() <= kMostHeld, "only a header or a heartbeat is held back");
    AfterRead();
  }
  if (config->relayed()) AddData(held, transcript);
  return transcript;
}

Transcript Conversation::Run(const Streams& streams, const Splitter& split) {
  Transcript notes;
  const auto read = [&](Side from, std::string_view stream) {
    for (std::string& entry : Read(from, stream, split)) {
      // A frame towards a WebSocket upstream has a random mask.
      if (from == Side::kUpstream && entry.starts_with("ping:")) entry.resize(7);
      if (from == Side::kUpstream && entry.starts_with("either:")) entry.resize(9);
      notes.push_back(entry);
    }
    AfterRead();
  };
  std::string_view client = streams.client;
  std::string_view upstream = streams.upstream;
  const Protocol::Traits& traits = protocol->traits();
  if (traits.greets && !NoteOpening(Greet(client, split), notes)) return notes;
  if (traits.awaits_answer && !NoteOpening(Answer(upstream, split), notes)) {
    if (!protocol->RefusalIsWhole(state)) read(Side::kUpstream, upstream);
    return notes;
  }
  read(Side::kClient, client);
  if (config->relayed()) read(Side::kUpstream, upstream);
  notes.insert(notes.end(),
               {passed, Message(client), Farewell(Side::kClient, CloseReason::kShed),
                std::to_string(traits.pings_upstream ? Ping(Side::kUpstream).size() : 0),
                std::to_string(protocol->HeartbeatTimeout(state, kOff).count()),
                std::to_string(protocol->UpstreamInterval(state, kOff).count()),
                protocol->UpstreamAnswersPings(state) ? "answers" : "silent"});
  return notes;
}

void Conversation::AfterRead() {
  if (!restores_each_read) return;
  const std::optional<ProtocolState> restored = protocol->Restore(protocol->Save(state));
  Expect(restored.has_value(), "a saved state can be restored");
  state = *restored;
}

bool Conversation::Record(Side from, const Piece& piece, std::string_view bytes,
                          Transcript& transcript) {
  constexpr std::array kFaults{"no fault", "malformed", "bad text", "too big"};
  switch (piece.kind) {
    case Piece::Kind::kDiscarded:
      return true;
    case Piece::Kind::kData:
      saw_data = saw_data || piece.role != Piece::Role::kFiller;
      if (config->relayed()) {
        AddData(bytes, transcript);
      } else if (piece.role == Piece::Role::kStray) {
        AddData(bytes, transcript, "stray:");
      } else if (piece.role == Piece::Role::kFiller) {
        return true;
      } else if (message_ += piece.payload; piece.boundary == Boundary::kMessage) {
        Expect(piece.trim <= message_.size(), "a delimiter is part of its message");
        transcript.push_back("message:" + message_.substr(0, message_.size() - piece.trim));
        message_.clear();
      }
      return true;
    case Piece::Kind::kPing:
    case Piece::Kind::kPingOrPong:
      transcript.emplace_back(piece.kind == Piece::Kind::kPing ? "ping:" : "either:");
      protocol->Pong(state, from, bytes, transcript.back());
      return true;
    case Piece::Kind::kPong:
      transcript.emplace_back("pong");
      return true;
    case Piece::Kind::kLast:
      if (config->relayed()) {
        AddData(bytes, transcript);
        transcript.emplace_back("last");
      } else {
        protocol->AnswerLast(bytes, transcript.emplace_back("last:"));
      }
      return false;
    default:
      transcript.emplace_back(kFaults.at(static_cast<size_t>(piece.fault)));
      return false;
  }
}

std::string Conversation::Ping(Side to) const {
  std::string out;
  protocol->Ping(state, to, out);
  return out;
}

std::string Conversation::Message(std::string_view body) const {
  std::string out;
  return protocol->Message(state, body, out).empty() ? out : out + "refused";
}

std::string Conversation::Refuse(CloseReason reason) const {
  std::string out;
  protocol->Refuse(state, reason, {}, out);
  return out;
}

std::string Conversation::Farewell(Side to, CloseReason reason, Fault fault, Boundary at) const {
  std::string out;
  protocol->Farewell(state, to, at, reason, fault, out);
  return out;
}

BytePattern Text(std::string_view text) {
  return {std::string(text), std::vector<bool>(text.size())};
}

BytePattern HexPattern(std::string_view hex) {
  std::string digits(hex);
  std::erase(digits, ' ');
  BytePattern pattern;
  for (size_t at = 0; at < digits.size(); at += 2) {
    const bool any = digits[at] == '?';
    pattern.any.push_back(any);
    pattern.bytes += static_cast<char>(any ? 0 : std::stoi(digits.substr(at, 2), nullptr, 16));
  }
  return pattern;
}

}  // namespace idlegate::testing

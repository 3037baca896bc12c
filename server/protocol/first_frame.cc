#include "server/protocol/first_frame.h"

#include <algorithm>

#include "server/protocol/client_name.h"
#include "server/protocol/framing.h"

namespace idlegate {
namespace {

std::optional<std::string> Decode(IdentityEncoding encoding, std::string_view bytes) {
  if (encoding == IdentityEncoding::kHex) return ToHex(bytes);
  if (encoding == IdentityEncoding::kBcd) return FromBcd(bytes);
  // A field of fixed size is padded.
  return std::string(bytes.substr(0, bytes.find_last_not_of(std::string_view("\0 ", 2)) + 1));
}

// Every client sends these same bytes, so they cannot be one client's name.
bool IsFixedHeartbeat(const HeartbeatConfig& heartbeat, std::string_view bytes) {
  return (heartbeat.ping && heartbeat.ping->bytes == bytes) ||
         (heartbeat.pong && heartbeat.pong->bytes == bytes);
}

}  // namespace

std::string ToHex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const char byte : bytes) {
    hex += kDigits[static_cast<uint8_t>(byte) >> 4];
    hex += kDigits[byte & 0xF];
  }
  return hex;
}

std::optional<std::string> FromBcd(std::string_view bytes) {
  std::string digits = ToHex(bytes);
  if (digits.ends_with('f')) {
    digits.erase(digits.find_last_not_of('f') + 1);
  } else if (digits.starts_with('0')) {
    digits.erase(0, 1);
  }
  if (digits.find_first_not_of("0123456789") != std::string::npos) return std::nullopt;
  return digits;
}

bool NeedsFirstFrame(const ListenerConfig& config) {
  return config.identity.from == IdentitySource::kFirstFrame ||
         (config.auth && config.dial == Dial::kFirstByte);
}

FirstFrameReader::FirstFrameReader(const ListenerConfig& config) : config_(config) {
  const IdentityConfig& identity = config.identity;
  if (!identity.regex.empty()) name_.emplace(identity.regex, Regex::Extent::kAnywhere);
  if (!identity.skip.empty()) skip_.emplace(identity.skip, Regex::Extent::kAnywhere);
}

std::optional<std::string> FirstFrameReader::ExtractIdentity(const FirstFrame& frame) const {
  const IdentityConfig& config = config_.identity;
  if (config.from != IdentitySource::kFirstFrame) return std::nullopt;
  if (name_) {
    Regex::Groups groups;
    if (!name_->Matches(frame.bytes, &groups)) return std::nullopt;
    // A name that reaches the end of an unfinished frame may go on.
    const std::string_view name = FirstGroup(groups);
    if (!frame.whole && name.data() + name.size() == frame.bytes.data() + frame.bytes.size())
      return std::nullopt;
    return std::string(name);
  }
  if (config.size > 0) {
    if (frame.bytes.size() < config.offset + config.size) return std::nullopt;
    return Decode(config.encoding, frame.bytes.substr(config.offset, config.size));
  }
  if (frame.name && config.prefix.empty() && config.separator.empty()) return frame.name;
  std::string_view text = frame.bytes.substr(frame.header_size);
  if (!text.starts_with(config.prefix)) return std::nullopt;
  text.remove_prefix(config.prefix.size());
  if (!config.separator.empty()) {
    for (size_t field = 0; field < config.field; ++field) {
      const size_t end = text.find(config.separator);
      if (end == std::string_view::npos) return std::nullopt;
      text.remove_prefix(end + config.separator.size());
    }
    const size_t end = text.find(config.separator);
    if (end != std::string_view::npos) return std::string(text.substr(0, end));
  }
  if (!frame.whole) return std::nullopt;
  // Some devices end the name with a newline or a NUL even where the framing needs neither.
  return std::string(text.substr(0, text.find_last_not_of(std::string_view("\0\r\n", 3)) + 1));
}

Opening FirstFrameReader::Judge(const FirstFrame& frame) const {
  const ListenerConfig& config = config_;
  Opening opening{.status = Opening::Status::kAccepted, .identity = ExtractIdentity(frame)};
  if (!IsClientName(opening.identity.value_or("")) ||
      IsFixedHeartbeat(config.heartbeat, frame.bytes)) {
    opening.identity.reset();
  }
  if (frame.is_heartbeat && !config.heartbeat.forward && !opening.identity) {
    return {.status = Opening::Status::kPass, .size = frame.wire_size};
  }
  if (!config.auth) return opening;
  opening.frame = frame.bytes;
  if (config.messages != Messages::kEvent || frame.is_heartbeat || frame.is_report) return opening;
  // The frame holds credentials, so it must not become an event. Only a whole one can be skipped.
  if (frame.wire_size == 0) return Malformed("the login frame is over 4 KiB");
  opening.size = frame.wire_size;
  return opening;
}

// What comes before the frame stays in the stream with it, since there is no upstream to take it
// yet.
Opening FirstFrameReader::Find(std::string_view input,
                               const std::function<Piece(std::string_view)>& cut,
                               const std::function<void(FirstFrame&)>& describe) const {
  input = input.substr(0, FirstFrame::kMaxSize);
  const bool dialled = config_.relayed() && config_.dial == Dial::kAccept && !config_.auth;
  const auto judge = [&](size_t start, FirstFrame frame) {
    describe(frame);
    Opening opening = Judge(frame);
    if (opening.size != 0) opening.size += start;
    // The frames that were skipped may hold the password.
    if (skip_ && config_.auth) opening.frame.insert(0, input.substr(0, start));
    return opening;
  };
  bool saw_stray_bytes = false;
  size_t start = 0;
  for (size_t end = 0; end < input.size();) {
    const Piece piece = cut(input.substr(end));
    if (piece.kind == Piece::Kind::kNeedMore) break;
    if (piece.kind == Piece::Kind::kError) return Malformed(piece.payload);
    end += piece.size;
    if (piece.boundary != Boundary::kMessage) continue;
    const FirstFrame frame{.bytes = input.substr(start, end - start - piece.trim),
                           .whole = true,
                           .wire_size = end - start,
                           .is_heartbeat = piece.kind != Piece::Kind::kData};
    const bool stray = piece.role == Piece::Role::kStray;
    if (!stray && piece.role != Piece::Role::kFiller && !(skip_ && skip_->Matches(frame.bytes))) {
      Opening opening = judge(start, frame);
      if (opening.status != Opening::Status::kPass || start == 0) return opening;
    } else if (start == 0 && !stray &&
               (dialled || (frame.is_heartbeat && !config_.heartbeat.forward))) {
      return {.status = Opening::Status::kPass, .size = end};
    }
    saw_stray_bytes = saw_stray_bytes || stray;
    start = end;
  }
  if (input.size() == FirstFrame::kMaxSize) return judge(start, {.bytes = input.substr(start)});
  if (config_.auth) return {};
  // A device whose frames cannot be made out is served without a name.
  if (saw_stray_bytes && start == input.size()) return {.status = Opening::Status::kAccepted};
  // Its frame may have an ending that the framer does not know, so its name is enough.
  Opening early =
      name_ && config_.passes_stray_bytes ? Judge({.bytes = input.substr(start)}) : Opening{};
  return early.identity ? early : Opening{};
}

}  // namespace idlegate

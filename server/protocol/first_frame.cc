#include "server/protocol/first_frame.h"

#include <algorithm>

#include "server/protocol/client_name.h"
#include "server/protocol/framing.h"

namespace idlegate {
namespace {

std::string ToHex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const char byte : bytes) {
    hex += kDigits[static_cast<uint8_t>(byte) >> 4];
    hex += kDigits[byte & 0xF];
  }
  return hex;
}

// An odd number of digits, such as an IMEI's 15, is padded with a final F or else a leading 0.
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

bool NeedsFirstFrame(const ListenerConfig& config) {
  return config.identity.from == IdentitySource::kFirstFrame ||
         (config.auth && config.dial == Dial::kFirstByte);
}

std::optional<std::string> ExtractIdentity(const IdentityConfig& config, const FirstFrame& frame) {
  if (config.from != IdentitySource::kFirstFrame) return std::nullopt;
  if (config.size > 0) {
    if (frame.bytes.size() < config.offset + config.size) return std::nullopt;
    return Decode(config.encoding, frame.bytes.substr(config.offset, config.size));
  }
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

Opening JudgeFirstFrame(const ListenerConfig& config, const FirstFrame& frame) {
  Opening opening{.status = Opening::Status::kAccepted,
                  .identity = ExtractIdentity(config.identity, frame)};
  if (!IsClientName(opening.identity.value_or("")) ||
      IsFixedHeartbeat(config.heartbeat, frame.bytes)) {
    opening.identity.reset();
  }
  if (frame.is_heartbeat && !config.heartbeat.forward && !opening.identity) {
    return {.status = Opening::Status::kPass, .size = frame.wire_size};
  }
  if (!config.auth) return opening;
  opening.frame = frame.bytes;
  if (config.messages != Messages::kEvent || frame.is_heartbeat) return opening;
  // The frame holds credentials, so it must not become an event. Only a whole one can be skipped.
  if (frame.wire_size == 0) return Malformed("the login frame is over 4 KiB");
  opening.size = frame.wire_size;
  return opening;
}

}  // namespace idlegate

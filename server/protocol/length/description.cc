// Which keys `protocol: length` takes, with its defaults and checks.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "config/listener.h"
#include "server/protocol/length/varint.h"

namespace idlegate::length {
namespace {

constexpr std::array kIdentitySources{IdentitySource::kFirstFrame};

// The most bytes that can follow the length field. Negative if no frame is possible.
int64_t LargestBody(const LengthConfig& length) {
  return (int64_t{1} << (8 * std::min<size_t>(length.size, 7))) - 1 + length.adjust;
}

bool IsVarint(const LengthConfig& length) { return length.size == LengthConfig::kVarint; }

// The least, where the field is a varint.
size_t HeaderSize(const LengthConfig& length) {
  return length.offset + (IsVarint(length) ? 1 : length.size);
}

bool LengthIsOpen(const BytePattern& frame, const LengthConfig& length) {
  return config::HasAnyByte(frame, length.offset, HeaderSize(length));
}

// The size of the frame by its own length field, in which ?? counts as 00.
int64_t DeclaredSize(const BytePattern& frame, const LengthConfig& length) {
  if (IsVarint(length)) {
    const Varint field = ReadVarint(std::string_view(frame.bytes).substr(length.offset));
    return static_cast<int64_t>(length.offset + field.size +
                                std::min<uint64_t>(field.value, UINT32_MAX)) +
           length.adjust;
  }
  std::string field = frame.bytes.substr(length.offset, length.size);
  if (!length.big_endian) std::ranges::reverse(field);
  int64_t value = 0;
  for (const unsigned char byte : field) value = std::min<int64_t>(value * 256 + byte, UINT32_MAX);
  return static_cast<int64_t>(HeaderSize(length)) + value + length.adjust;
}

int64_t MissingBytes(const BytePattern& frame, const LengthConfig& length) {
  return DeclaredSize(frame, length) - std::ssize(frame.bytes);
}

void CheckFieldCanState(size_t body_size, const LengthConfig& length) {
  const auto size = static_cast<int64_t>(body_size);
  if (size < length.adjust || size > LargestBody(length)) {
    throw config::BadValue{
        fmt::format("has {} bytes after the header, but the length field can state only {} to {}",
                    size, std::max<int64_t>(length.adjust, 0), LargestBody(length))};
  }
}

size_t MeasureHeartbeat(const BytePattern& frame, Match match, const ListenerConfig& listener) {
  const LengthConfig& length = listener.length;
  if (!frame.bytes.starts_with(length.magic)) {
    throw config::BadValue{"is a whole frame in hex, so it starts with length.magic"};
  }
  if (frame.bytes.size() < HeaderSize(length)) {
    throw config::BadValue{fmt::format(
        "is a whole frame in hex, so it starts with the {}-byte header", HeaderSize(length))};
  }
  const int64_t missing = MissingBytes(frame, length);
  if (!LengthIsOpen(frame, length) && (match == Match::kPrefix ? missing < 0 : missing != 0)) {
    throw config::BadValue{
        fmt::format("is a whole frame of {} bytes, but its length field makes it {}",
                    frame.bytes.size(), DeclaredSize(frame, length))};
  }
  if (match != Match::kPrefix) CheckFieldCanState(frame.bytes.size() - HeaderSize(length), length);
  return frame.bytes.size() + std::max<int64_t>(missing, 0);
}

void CheckGoodbye(const std::string& text, const ListenerConfig& listener) {
  CheckFieldCanState(text.size(), listener.length);
}

void CheckAdjust(const config::Section& section, const ListenerConfig& listener) {
  section.Within("length", [&](const config::Section& length) {
    if (IsVarint(listener.length) && !listener.length.big_endian) {
      length.Report("endian", "has no use with size: varint");
    }
    if (LargestBody(listener.length) >= 0) return;
    length.Report("adjust", "takes away more than the field can hold, so no frame is possible");
  });
}

bool AnswerKeepsItsLength(const ListenerConfig& listener) {
  const BytePattern& ping = *listener.heartbeat.ping;
  const BytePattern& pong = *listener.heartbeat.pong;
  const LengthConfig& length = listener.length;
  if (LengthIsOpen(pong, length)) return ping.bytes.size() == pong.bytes.size();
  if (listener.heartbeat.match != Match::kPrefix) return true;
  return !LengthIsOpen(ping, length) && MissingBytes(ping, length) == MissingBytes(pong, length);
}

// Whether frames of ordinary sizes can start with `bytes`, which are not a frame themselves.
bool MayStartFrame(std::string_view bytes, const LengthConfig& length) {
  if (!length.magic.empty()) return length.magic.starts_with(bytes);
  if (length.offset != 0) return false;
  if (IsVarint(length)) return bytes.size() == 1 && bytes[0] != 0;
  return bytes.size() < length.size && (!length.big_endian || bytes[0] == 0);
}

void CheckHeartbeat(const config::Section& section, const ListenerConfig& listener) {
  const HeartbeatConfig& heartbeat = listener.heartbeat;
  for (const std::string& bytes : heartbeat.between_frames) {
    if (MayStartFrame(bytes, listener.length)) {
      section.Report("between_frames", "has bytes with which a frame can start too");
    }
  }
  if (heartbeat.match == Match::kPattern) {
    section.Report("match", "pattern is for text; in a length frame, ?? matches any byte");
  }
  if (heartbeat.forward || IsRegex(heartbeat.match)) return;
  if (section.Has("ping") && !section.Has("pong")) {
    section.Report("pong", "missing; give the answer to a ping, or off for none");
  }
  if (heartbeat.ping && heartbeat.pong && !AnswerKeepsItsLength(listener)) {
    section.Report("pong", "would get a wrong length field from the bytes copied from the ping");
  }
  if (heartbeat.ping && MissingBytes(*heartbeat.ping, listener.length) != 0) {
    config::RefuseIntervals(
        section, "the gateway cannot send a ping whose length field disagrees with its size");
  }
}

void CheckName(const config::Section& section, const ListenerConfig& listener) {
  const IdentityConfig& identity = listener.identity;
  const LengthConfig& length = listener.length;
  const auto header = static_cast<int64_t>(HeaderSize(length));
  const int64_t room = std::min<int64_t>(IdentityConfig::kMaxFrame, header + LargestBody(length));
  config::CheckNameIsWithin(section, identity, header, room);
  if (identity.size != 0 && identity.encoding == IdentityEncoding::kText &&
      std::cmp_less(identity.offset, header) && identity.offset + identity.size > length.offset) {
    section.Report("offset", fmt::format("puts the length field in the name; it counts from the "
                                         "frame's first byte, and the message starts at {}",
                                         header));
  }
}

}  // namespace

extern const ProtocolDescription kDescription{
    .name = "length",
    .needs_heartbeat_timeout = true,
    .identity_sources = kIdentitySources,
    .takes_heartbeats = true,
    .takes_upstream_interval = true,
    .takes_stray_bytes = true,
    .takes_whole_frames = true,
    .takes_goodbye = true,
    .forwards_unparsed = true,
    .measure_heartbeat = MeasureHeartbeat,
    .check_goodbye = CheckGoodbye,
    .check_listener = CheckAdjust,
    .check_heartbeat = CheckHeartbeat,
    .check_name = CheckName,
};

}  // namespace idlegate::length

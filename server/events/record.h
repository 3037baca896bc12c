// How the log lays events out: one endless stream of records, cut into segments.
//
// This is a format, stored under `state`: see LogStore::kVersion.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "server/events/event.h"
#include "server/net/bytes.h"

namespace idlegate {

// An event's JSON, or one piece of a large one's.
struct Record {
  static constexpr size_t kHeaderSize = 13;
  static constexpr size_t kMaxJson = size_t{112} << 10;

  // Returns nothing unless `bytes` starts with a whole record.
  static std::optional<Record> Read(std::string_view bytes) {
    if (bytes.size() < kHeaderSize) return std::nullopt;
    const uint8_t kind = ByteAt(bytes, 0);
    const size_t size = ReadBigEndian(bytes.substr(1, 4));
    const auto type = static_cast<EventType>(kind & kTypeMask);
    if (size > bytes.size() - kHeaderSize || (kind & kTypeMask) >= kEnumNames<EventType>.size())
      return std::nullopt;
    return Record{type, ReadBigEndian(bytes.substr(5, 8)), bytes.substr(kHeaderSize, size),
                  (kind & kBegins) != 0, (kind & kEnds) != 0};
  }

  void AppendTo(std::string& out) const {
    std::array<char, kHeaderSize> header{
        static_cast<char>(static_cast<int>(type) | (begins ? kBegins : 0) | (ends ? kEnds : 0))};
    for (size_t i = 0; i < 4; ++i) header[4 - i] = static_cast<char>(json.size() >> (8 * i));
    for (size_t i = 0; i < 8; ++i) header[12 - i] = static_cast<char>(seq >> (8 * i));
    out.append(header.data(), header.size()).append(json);
  }

  [[nodiscard]] size_t size() const { return kHeaderSize + json.size(); }

  EventType type = EventType::kStart;
  uint64_t seq = 0;  // Of a gap: the last one lost.
  std::string_view json;
  bool begins = true;
  bool ends = true;

  static constexpr uint8_t kTypeMask = 0x3f;
  static constexpr uint8_t kBegins = 0x40;
  static constexpr uint8_t kEnds = 0x80;
};

// A point in the log, between two events.
struct Place {
  uint64_t position = 0;  // In the stream, in bytes.
  uint64_t seq = 0;       // Of the event before it.

  bool operator==(const Place&) const = default;
};

// What the next process is told of a sink.
struct SinkPlace : Place {
  EventTypes types{0};  // Those that it takes. None if that is unknown.

  bool operator==(const SinkPlace&) const = default;
};

// The keys are the names of the sinks.
using Places = std::map<std::string, SinkPlace, std::less<>>;

// A stretch of whole records of one origin, which is loaded and dropped as one.
struct SegmentInfo {
  static constexpr size_t kMaxSize = size_t{128} << 10;

  [[nodiscard]] uint64_t size() const { return end - begin; }

  uint64_t begin = 0;
  uint64_t end = 0;
  OriginPtr origin;
  uint64_t first_seq = 0;
  uint64_t last_seq = 0;
  uint64_t messages = 0;  // Those that have a record in it.
  bool dropped = false;   // Only this entry is left, to tell readers what they missed.
};

}  // namespace idlegate

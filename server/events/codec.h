// The binary form of messages between nodes: numbers and strings in a row.
#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "config/timeouts.h"
#include "server/net/bytes.h"

namespace idlegate {

class Encoder {
 public:
  // Later times are written as this one, 146 years on, so that sums with them cannot wrap.
  static constexpr TimePoint kLatest{Duration(int64_t{1} << 62)};

  Encoder& Number(uint64_t value) {
    AppendBigEndian(value, sizeof value, bytes_);
    return *this;
  }
  Encoder& Flag(bool value) { return Number(value ? 1 : 0); }
  template <typename Enum>
  Encoder& Choice(Enum value) {
    return Number(static_cast<uint64_t>(value));
  }
  Encoder& Time(TimePoint time) {
    return Number(std::min(time, kLatest).time_since_epoch().count());
  }
  Encoder& Text(std::string_view text) {
    AppendBigEndian(text.size(), sizeof(uint32_t), bytes_);
    bytes_ += text;
    return *this;
  }

  void Reserve(size_t size) { bytes_.reserve(size); }
  std::string Take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

// Each call throws std::runtime_error if the bytes do not hold what it asks for.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  uint64_t Number(uint64_t max = UINT64_MAX) {
    const uint64_t value = ReadBigEndian(Take(sizeof value));
    if (value > max) throw std::runtime_error("event data holds a number out of range");
    return value;
  }
  bool Flag() { return Number(1) != 0; }
  template <typename Enum>
  Enum Choice(Enum last) {
    return static_cast<Enum>(Number(static_cast<uint64_t>(last)));
  }
  TimePoint Time() {
    return TimePoint(Duration(Number(Encoder::kLatest.time_since_epoch().count())));
  }
  // All that has not been read.
  [[nodiscard]] std::string_view rest() const { return rest_; }
  std::string_view Text() { return Take(ReadBigEndian(Take(sizeof(uint32_t)))); }

 private:
  std::string_view Take(size_t size) {
    if (size > rest_.size()) throw std::runtime_error("event data is cut short");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::string_view rest_;
};

}  // namespace idlegate

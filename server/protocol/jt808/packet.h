// One frame of JT/T 808, in the editions of 2013 and 2019.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace idlegate::jt808 {

inline constexpr char kFlag = 0x7E;
inline constexpr char kEscape = 0x7D;
// The shorter header, and the checksum.
inline constexpr size_t kShortestContent = 13;

class Packet {
 public:
  // Returns nothing unless the frame has a whole header and the right checksum. Its opening flag
  // may be missing, and the length that it states is not looked at.
  static std::optional<Packet> Read(std::string_view frame);

  [[nodiscard]] uint16_t id() const;
  [[nodiscard]] std::string_view phone() const;
  [[nodiscard]] std::string_view serial() const;
  [[nodiscard]] std::string_view body() const;

  // Appends a frame to this packet's sender, in its edition.
  void Reply(uint16_t id, uint16_t serial, std::string_view body, std::string& out) const;

 private:
  [[nodiscard]] bool is_2019() const;
  [[nodiscard]] size_t serial_offset() const { return is_2019() ? 15 : 10; }
  [[nodiscard]] std::string_view content() const { return content_; }

  std::string content_;  // Unescaped, and without the flags and the checksum.
};

}  // namespace idlegate::jt808

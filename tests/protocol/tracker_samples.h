// Trackers' frames as their specifications lay them out, with none of the gateway's own code.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tests/protocol/conversation.h"
#include "tests/protocol/listener_keys.h"

namespace idlegate::testing {

inline const std::string kImei = "860000000000017";
inline const std::string kPhone = "013800000001";

// A listener with this preset, and these keys in YAML's flow style.
inline ListenerConfig WithPreset(const std::string& name, const std::string& keys) {
  return FromKeys("preset: " + name + ", " + keys);
}

inline std::string InBytes(size_t size, uint64_t value) {
  std::string bytes;
  while (size-- > 0) bytes += static_cast<char>(value >> 8 * size);
  return bytes;
}

inline unsigned ReflectedCrc(unsigned polynomial, unsigned crc, std::string_view bytes) {
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc % 2 == 1 ? crc / 2 ^ polynomial : crc / 2;
  }
  return crc;
}

// A `phone` of 20 digits makes the header that of 2019.
inline std::string Jt808Frame(unsigned id, unsigned serial, std::string_view body = {},
                              const std::string& phone = kPhone) {
  const bool modern = phone.size() == 20;
  std::string content = InBytes(2, id) + InBytes(2, body.size() % 1024 + (modern ? 0x4000 : 0)) +
                        (modern ? "\1" : "") + Hex(phone) + InBytes(2, serial);
  content += body;
  char checksum = 0;
  for (const char byte : content) checksum = static_cast<char>(checksum ^ byte);
  std::string frame = "~";
  for (const char byte : content + checksum) {
    frame += byte == '~' ? "}\2" : byte == '}' ? "}\1" : std::string(1, byte);
  }
  return frame + "~";
}

inline std::string Jt808Response(unsigned serial, unsigned to_serial, unsigned to_id,
                                 const std::string& phone = kPhone) {
  return Jt808Frame(0x8001, serial, InBytes(2, to_serial) + InBytes(2, to_id) + '\0', phone);
}

// `error` is added to the length. A body of over 250 bytes makes a long frame.
inline std::string Gt06Frame(unsigned type, unsigned serial, std::string_view body = {},
                             int error = 0) {
  const bool is_long = body.size() > 250;
  std::string content = InBytes(is_long ? 2 : 1, body.size() + 5 + error) + InBytes(1, type);
  content.append(body).append(InBytes(2, serial));
  return (is_long ? "yy" : "xx") + content + InBytes(2, ~ReflectedCrc(0x8408, 0xFFFF, content)) +
         "\r\n";
}

inline std::string TeltonikaGreeting(const std::string& imei = kImei) {
  return InBytes(2, imei.size()) + imei;
}

inline std::string TeltonikaPacket(unsigned codec, unsigned count, std::string_view body) {
  const std::string data =
      InBytes(1, codec) + InBytes(1, count) + std::string(body) + InBytes(1, count);
  return InBytes(8, data.size()) + data + InBytes(4, ReflectedCrc(0xA001, 0, data));
}

inline std::string TeltonikaCommand(const std::string& text) {
  return TeltonikaPacket(12, 1, "\5" + InBytes(4, text.size()) + text);
}

// It has 32 bytes with a `name` of 10 digits, and a `tail` of one byte.
inline std::string H02Position(const std::string& tail, const std::string& name = "4100000017") {
  return "$" + Hex(name + "130509 020127 22301234 06 114051234e 012090 fffffbff ff00") + tail;
}

}  // namespace idlegate::testing

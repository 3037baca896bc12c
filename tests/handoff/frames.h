// Frames as another release would write them.
#pragma once

#include <doctest/doctest.h>

#include <string>

#include "handoff.pb.h"
#include "tests/handoff/samples.h"

namespace idlegate::handoff {

inline constexpr size_t kFrameStart = 17;

template <typename Kind>
Message SampleOf() {
  return std::move(SampleMessages(0).at(Message(Kind{}).index()));
}

inline std::string FrameOf(Message message, uint32_t version = kFormatVersion) {
  std::vector<int> descriptors;
  return std::string(Encode(std::move(message), version, descriptors));
}

inline std::string LittleEndian(size_t number, size_t width) {
  std::string bytes;
  for (; bytes.size() < width; number >>= 8) bytes += static_cast<char>(number);
  return bytes;
}

// Makes the frame announce the size that it has.
inline std::string Resized(std::string frame) {
  return frame.replace(1, 8, LittleEndian(frame.size(), 8));
}

// Field 1000, with the number 1.
inline void AddLaterField(google::protobuf::MessageLite& message) {
  REQUIRE(message.MergeFromString("\xc0\x3e\x01"));
}

// The frame of `sample`, after `edit` has changed its wire::Message.
std::string Edited(Message sample, const auto& edit) {
  std::string frame = FrameOf(std::move(sample));
  size_t size = 0;
  for (size_t i = 4; i > 0; --i)
    size = size << 8 | static_cast<uint8_t>(frame[kFrameStart + i - 1]);
  wire::Message message;
  REQUIRE(message.ParseFromString(frame.substr(kFrameStart + 4, size)));
  edit(message);
  const std::string piece = message.SerializeAsString();
  return Resized(frame.replace(kFrameStart, 4 + size, LittleEndian(piece.size(), 4) + piece));
}

}  // namespace idlegate::handoff

// Finds the ends of STOMP frames as the bytes pass, and holds none back.
#pragma once

#include <cstdint>
#include <string_view>

#include "server/protocol/protocol.h"

namespace idlegate::stomp {

// A takeover carries these numbers, so they are fixed. In a header's line, the place is kLineStart
// and as many more as the line has matched of "content-length:".
enum Place : uint8_t {
  kBetweenFrames,
  kRestOfLine,
  kAfterCr,  // At the start of a line.
  kLength,
  kCountedBody,
  kUntilNul,
  kLineStart,
  kLastPlace = kLineStart + 15,
};

struct Scanner {
  // Takes the newlines between two frames as filler, or else up to the end of a frame.
  Piece Step(std::string_view input);

  uint32_t remaining = 0;  // The frame's content-length, and then what is to come of it.
  uint8_t place = kBetweenFrames;
  bool has_length = false;
};

}  // namespace idlegate::stomp

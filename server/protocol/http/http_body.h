// Finds the end of an HTTP response's body. Unlike llhttp's, its state is plain bytes, which a
// handoff can copy.
#pragma once

#include <cstdint>
#include <string_view>

#include "server/protocol/http/http_head.h"

namespace idlegate {

struct HttpBody {
  // A takeover carries these numbers, so they are fixed.
  enum class Phase : uint8_t {
    kDone,
    kSized,
    kUntilClose,
    kChunkSize,
    kChunkExtension,
    kChunkData,
    kChunkEnding,
    kTrailerStart,
    kTrailerLine,
  };

  static HttpBody After(const HttpHead& response);

  // Returns how much of `input` belongs to the body.
  size_t Skip(std::string_view input);

  Phase phase = Phase::kDone;
  uint64_t remaining = 0;  // Of the body or the chunk. In kChunkSize, the size read so far.
};

}  // namespace idlegate

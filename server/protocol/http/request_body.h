// Finds the end of an HTTP request's body. The bytes are relayed as they come, so it takes only the
// one spelling of the chunked coding that every server reads alike: no extensions and no trailers.
#pragma once

#include <cstdint>
#include <string_view>

#include "server/protocol/http/http_head.h"
#include "server/protocol/protocol.h"

namespace idlegate {

struct RequestBody {
  // A takeover carries these numbers, so they are fixed.
  enum class Phase : uint8_t { kDone, kSized, kChunkSize, kChunkData, kChunkEnding, kMalformed };

  static RequestBody After(const HttpHead& request);

  // Whatever follows the body is Piece::Kind::kDiscarded.
  Piece Next(std::string_view input);

  Phase phase = Phase::kDone;
  uint64_t remaining = 0;  // Of the body or the chunk.
};

}  // namespace idlegate

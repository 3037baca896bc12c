#include "server/protocol/http/request_body.h"

#include <charconv>

#include "server/protocol/framing.h"

namespace idlegate {

RequestBody RequestBody::After(const HttpHead& request) {
  if (request.chunked) return {Phase::kChunkSize};
  const uint64_t size = request.content_length.value_or(0);
  return {size > 0 ? Phase::kSized : Phase::kDone, size};
}

Piece RequestBody::Next(std::string_view input) {
  constexpr size_t kMostDigits = 15;
  if (phase == Phase::kDone) return {.kind = Piece::Kind::kDiscarded, .size = input.size()};
  if (phase == Phase::kSized || phase == Phase::kChunkData) {
    const Piece piece = TakePayload(remaining, input, 0);
    if (remaining == 0) phase = phase == Phase::kSized ? Phase::kDone : Phase::kChunkEnding;
    return piece;
  }
  size_t digits = 0;
  uint64_t size = 0;
  std::string_view ending = "\r\n";
  if (phase == Phase::kChunkSize) {
    const std::string_view number = input.substr(0, kMostDigits);
    digits =
        std::from_chars(number.data(), number.data() + number.size(), size, 16).ptr - number.data();
    if (size == 0) ending = "\r\n\r\n";
  }
  const std::string_view rest = input.substr(digits, ending.size());
  if (phase == Phase::kMalformed || (phase == Phase::kChunkSize && digits == 0) ||
      !ending.starts_with(rest)) {
    phase = Phase::kMalformed;
    return ErrorPiece("a chunked body is malformed, or has extensions or trailers");
  }
  if (rest != ending) return {};
  remaining = size;
  phase = digits == 0 ? Phase::kChunkSize : size != 0 ? Phase::kChunkData : Phase::kDone;
  return {.kind = Piece::Kind::kData, .size = digits + ending.size()};
}

}  // namespace idlegate

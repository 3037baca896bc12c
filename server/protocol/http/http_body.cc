#include "server/protocol/http/http_body.h"

#include <algorithm>
#include <charconv>

namespace idlegate {
namespace {

// The phase after one byte of the chunked coding's own framing.
HttpBody::Phase AfterChunkSyntax(HttpBody::Phase phase, char byte, uint64_t& size) {
  using enum HttpBody::Phase;
  if (uint8_t digit = 0;
      phase == kChunkSize && std::from_chars(&byte, &byte + 1, digit, 16).ec == std::errc()) {
    if (size >> 60 != 0) return kUntilClose;
    size = size << 4 | digit;
    return kChunkSize;
  }
  const bool ends_line = byte == '\n';
  switch (phase) {
    case kChunkSize:
    case kChunkExtension:
      if (!ends_line) return kChunkExtension;
      return size > 0 ? kChunkData : kTrailerStart;
    case kChunkEnding:
      return ends_line ? kChunkSize : kChunkEnding;
    case kTrailerStart:
      if (ends_line) return kDone;
      return byte == '\r' ? kTrailerStart : kTrailerLine;
    default:
      return ends_line ? kTrailerStart : kTrailerLine;
  }
}

}  // namespace

HttpBody HttpBody::After(const HttpHead& response) {
  if (response.status == 204 || response.status == 304) return {};
  if (response.chunked) return {Phase::kChunkSize};
  if (!response.content_length) return {Phase::kUntilClose};
  return {*response.content_length > 0 ? Phase::kSized : Phase::kDone, *response.content_length};
}

size_t HttpBody::Skip(std::string_view input) {
  size_t at = 0;
  while (at < input.size() && phase != Phase::kDone) {
    if (phase == Phase::kUntilClose) return input.size();
    if (phase == Phase::kSized || phase == Phase::kChunkData) {
      const size_t taken = std::min<uint64_t>(remaining, input.size() - at);
      at += taken;
      remaining -= taken;
      if (remaining == 0) phase = phase == Phase::kSized ? Phase::kDone : Phase::kChunkEnding;
    } else {
      phase = AfterChunkSyntax(phase, input[at++], remaining);
    }
  }
  return at;
}

}  // namespace idlegate

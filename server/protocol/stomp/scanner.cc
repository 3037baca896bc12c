#include "server/protocol/stomp/scanner.h"

#include "server/protocol/framing.h"

namespace idlegate::stomp {
namespace {

constexpr std::string_view kLengthName = "content-length:";
static_assert(kLineStart + kLengthName.size() == kLastPlace);

// Returns false if the length is too large.
bool TakeHeaderByte(Scanner& scanner, char byte) {
  auto& [remaining, place, has_length] = scanner;
  if (byte == '\n') {
    const bool ends_head = place == kLineStart || place == kAfterCr;
    place = !ends_head ? kLineStart : remaining != 0 ? kCountedBody : kUntilNul;
  } else if (place == kLength && byte >= '0' && byte <= '9') {
    return !__builtin_mul_overflow(remaining, 10, &remaining) &&
           !__builtin_add_overflow(remaining, byte - '0', &remaining);
  } else if (place == kLineStart && byte == '\r') {
    place = kAfterCr;
  } else if (place >= kLineStart && place < kLastPlace && byte == kLengthName[place - kLineStart]) {
    // Of a repeated header, the first counts.
    if (++place == kLastPlace) place = std::exchange(has_length, true) ? kRestOfLine : kLength;
  } else if (place != kLength || byte != ' ') {
    place = kRestOfLine;
  }
  return true;
}

}  // namespace

Piece Scanner::Step(std::string_view input) {
  if (place == kBetweenFrames) {
    if (input[0] == '\n' || input[0] == '\r') return StrayPiece(input, input.size());
    place = kRestOfLine;
  }
  for (size_t at = 0; at < input.size(); ++at) {
    if (place == kCountedBody) {
      at += TakePayload(remaining, input, at).payload.size() - 1;
      if (remaining == 0) place = kUntilNul;
      continue;
    }
    if (place == kUntilNul) at = input.find('\0', at);
    if (at == std::string_view::npos) break;
    if (input[at] == '\0') {
      *this = {};
      return {.kind = Piece::Kind::kData, .size = at + 1};
    }
    if (!TakeHeaderByte(*this, input[at])) {
      return ErrorPiece("a content-length is 4 GiB or more", Fault::kTooBig);
    }
  }
  return {.kind = Piece::Kind::kData, .boundary = Boundary::kMidFrame, .size = input.size()};
}

}  // namespace idlegate::stomp

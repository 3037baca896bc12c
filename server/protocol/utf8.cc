#include "server/protocol/utf8.h"

#include <array>
#include <cstring>

namespace idlegate {
namespace {

constexpr Utf8State NextState(Utf8State state, unsigned byte) {
  using enum Utf8State;
  const auto within = [byte](unsigned low, unsigned high, Utf8State next) {
    return byte >= low && byte <= high ? next : kInvalid;
  };
  switch (state) {
    case kWhole:
      if (byte < 0x80) return kWhole;
      if (byte < 0xE0) return within(0xC2, 0xDF, kOneMore);
      if (byte == 0xE0) return kAfterE0;
      if (byte == 0xED) return kAfterED;
      if (byte < 0xF0) return kTwoMore;
      if (byte == 0xF0) return kAfterF0;
      return byte == 0xF4 ? kAfterF4 : within(0xF1, 0xF3, kThreeMore);
    case kOneMore:
      return within(0x80, 0xBF, kWhole);
    case kTwoMore:
      return within(0x80, 0xBF, kOneMore);
    case kThreeMore:
      return within(0x80, 0xBF, kTwoMore);
    case kAfterE0:
      return within(0xA0, 0xBF, kOneMore);
    case kAfterED:
      return within(0x80, 0x9F, kOneMore);
    case kAfterF0:
      return within(0x90, 0xBF, kTwoMore);
    case kAfterF4:
      return within(0x80, 0x8F, kTwoMore);
    case kInvalid:
      break;
  }
  return kInvalid;
}

// The table has one word for each byte, with a field for the transition from each state. A state is
// kept as the bit offset of its field, so a step is one shift, and no load waits for the last step.
constexpr unsigned kFieldBits = 6;
constexpr uint64_t kFieldMask = (1U << kFieldBits) - 1;
constexpr auto kTransitions = [] {
  std::array<uint64_t, 256> table{};
  for (unsigned byte = 0; byte < table.size(); ++byte) {
    for (unsigned state = 0; state <= static_cast<unsigned>(Utf8State::kInvalid); ++state) {
      const auto next = static_cast<uint64_t>(NextState(static_cast<Utf8State>(state), byte));
      table[byte] |= next * kFieldBits << state * kFieldBits;
    }
  }
  return table;
}();

constexpr size_t kBlock = 16;

bool IsAsciiBlock(const char* block) {
  std::array<uint64_t, 2> words{};
  std::memcpy(words.data(), block, kBlock);
  return ((words[0] | words[1]) & 0x8080808080808080) == 0;
}

}  // namespace

Utf8State ScanUtf8(Utf8State state, std::string_view part) {
  uint64_t field = static_cast<uint64_t>(state) * kFieldBits;
  const auto scan = [&field](std::string_view bytes) {
    for (const char byte : bytes) {
      field = kTransitions[static_cast<uint8_t>(byte)] >> (field & kFieldMask);
    }
    field &= kFieldMask;
  };
  for (; part.size() >= kBlock; part.remove_prefix(kBlock)) {
    if (field != 0 || !IsAsciiBlock(part.data())) scan({part.data(), kBlock});
  }
  scan(part);
  return static_cast<Utf8State>(field / kFieldBits);
}

std::string_view FirstCharacter(std::string_view text) {
  Utf8State state = Utf8State::kWhole;
  for (size_t i = 0; i < text.size() && state != Utf8State::kInvalid; ++i) {
    state = ScanUtf8(state, text.substr(i, 1));
    if (state == Utf8State::kWhole) return text.substr(0, i + 1);
  }
  return {};
}

bool IsControlCharacter(std::string_view character) {
  const auto last = static_cast<uint8_t>(character.back());
  return character.front() == '\xc2' ? last < 0xa0 : last < 0x20 || last == 0x7f;
}

}  // namespace idlegate

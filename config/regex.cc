#include "config/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <stdexcept>
#include <string>

namespace idlegate {
namespace {

// About 50 µs, which no sound pattern needs on a short frame.
constexpr uint32_t kMatchLimit = 20'000;

PCRE2_SPTR Units(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

std::shared_ptr<pcre2_code> Compile(std::string_view pattern, uint32_t options) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  options |= PCRE2_DOTALL | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_UTF;
  pcre2_code* code =
      pcre2_compile(Units(pattern), pattern.size(), options, &error, &offset, nullptr);
  if (code != nullptr) return {code, pcre2_code_free};
  std::array<PCRE2_UCHAR, 256> message{};
  const int size = pcre2_get_error_message(error, message.data(), message.size());
  throw std::runtime_error(
      "is not a regular expression: " + std::string(message.begin(), message.begin() + size) +
      ", at character " + std::to_string(offset));
}

std::string Whole(std::string_view pattern) { return "(?:" + std::string(pattern) + "\\E)\\z"; }

class Scratch {
 public:
  Scratch() { pcre2_set_match_limit(context_.get(), kMatchLimit); }

  int Match(const pcre2_code* code, std::string_view text, uint32_t options) {
    return pcre2_match(code, Units(text), text.size(), 0, options, data_.get(), context_.get());
  }
  [[nodiscard]] const PCRE2_SIZE* offsets() const { return pcre2_get_ovector_pointer(data_.get()); }

 private:
  std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> data_{
      pcre2_match_data_create(Regex::kMaxGroups + 1, nullptr), pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)> context_{
      pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

Scratch& ThreadScratch() {
  thread_local Scratch scratch;
  return scratch;
}

}  // namespace

Regex::Regex(std::string_view pattern, Extent extent)
    : code_(extent == Extent::kWhole ? Compile(Whole(pattern), PCRE2_ANCHORED)
                                     : Compile(pattern, 0)) {
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE | PCRE2_JIT_PARTIAL_HARD);
}

size_t Regex::CountGroups(std::string_view pattern) {
  uint32_t count = 0;
  pcre2_pattern_info(Compile(pattern, 0).get(), PCRE2_INFO_CAPTURECOUNT, &count);
  Compile(Whole(pattern), PCRE2_ANCHORED);
  return count;
}

bool Regex::Matches(std::string_view text, Groups* groups) const {
  Scratch& scratch = ThreadScratch();
  const int found = scratch.Match(code_.get(), text, 0);
  if (found < 0 || groups == nullptr) return found >= 0;
  // Zero says that the pattern has more groups than there is room for.
  const size_t set = found == 0 ? kMaxGroups : found - 1;
  *groups = {};
  for (size_t group = 0; group < set; ++group) {
    const PCRE2_SIZE* range = scratch.offsets() + 2 * (group + 1);
    if (range[0] != PCRE2_UNSET) (*groups)[group] = text.substr(range[0], range[1] - range[0]);
  }
  return true;
}

bool Regex::CouldBegin(std::string_view start) const {
  if (start.empty()) return true;
  const int found = ThreadScratch().Match(code_.get(), start, PCRE2_PARTIAL_HARD);
  return found >= 0 || found == PCRE2_ERROR_PARTIAL;
}

}  // namespace idlegate

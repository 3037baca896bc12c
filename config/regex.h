// A PCRE2 pattern over bytes, with a limit on the work of each match.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

struct pcre2_real_code_8;

namespace idlegate {

// Any thread may use it. A match that reaches the limit counts as none.
class Regex {
 public:
  enum class Extent : uint8_t { kWhole, kAnywhere };
  static constexpr size_t kMaxGroups = 9;
  // Groups 1 to 9. One that took no part in the match is empty.
  using Groups = std::array<std::string_view, kMaxGroups>;

  // Throws std::runtime_error with the cause.
  Regex(std::string_view pattern, Extent extent);
  // Only checks the pattern, which is much quicker. Returns how many groups it has.
  static size_t CountGroups(std::string_view pattern);

  [[nodiscard]] bool Matches(std::string_view text, Groups* groups = nullptr) const;
  // Whether `start` matches, or could with more bytes after it.
  [[nodiscard]] bool CouldBegin(std::string_view start) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

// The first group that is not empty, so that each branch of a pattern can have its own.
inline std::string_view FirstGroup(const Regex::Groups& groups) {
  for (const std::string_view group : groups) {
    if (!group.empty()) return group;
  }
  return {};
}

}  // namespace idlegate

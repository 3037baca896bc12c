// The words that stand for an enum's values in a configuration file.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace idlegate {

// Specialised beside each enum, with the words in the order of its values.
template <typename Enum>
inline constexpr std::nullptr_t kEnumNames{};

template <typename... Words>
constexpr auto EnumWords(Words... words) {
  return std::array{std::string_view(words)...};
}

template <typename Enum>
constexpr std::string_view ConfigName(Enum value) {
  return kEnumNames<Enum>[static_cast<size_t>(value)];
}

}  // namespace idlegate

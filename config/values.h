// One reader for each kind of value. Each throws BadValue with the cause.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "config/names.h"
#include "config/section.h"

namespace idlegate::config {

// Not empty, and with no control character. A message never repeats it, so it may be a secret.
std::string AsText(const Value& value);
// Made absolute.
std::string AsPath(const Value& value);
bool AsBool(const Value& value);
int64_t AsInteger(const Value& value, int64_t min, int64_t max);
size_t AsSize(const Value& value);
// 0% to 100%, as a fraction.
double AsPercent(const Value& value);
// Events a second, from 100, 100/s or 600/m.
double AsRate(const Value& value);

// At least 1ms, or kOff.
Duration AsTimeout(const Value& value);
// At least 1ms, and never off.
Duration AsFiniteTimeout(const Value& value);
// Zero or more; off is zero.
Duration AsDelay(const Value& value);

// Text, or {hex: "00 ??"}.
BytePattern AsPattern(const Value& value);
// Likewise, but not empty and with no ??.
std::string AsBytes(const Value& value);
// Likewise, for a few bytes that are never a word, such as CRLF, or an escape.
std::string AsSeparator(const Value& value);

// The index of the value in `choices`, whatever its letter case.
size_t AsChoice(const Value& value, std::span<const std::string_view> choices);

template <typename Enum>
Enum AsEnum(const Value& value) {
  return static_cast<Enum>(AsChoice(value, kEnumNames<Enum>));
}

template <int64_t kMin, int64_t kMax>
size_t AsCount(const Value& value) {
  return AsInteger(value, kMin, kMax);
}

// A list that is not empty, or one value by itself. Each bad item is a fault of its own.
template <auto kReadItem>
auto AsListOf(const Value& value) {
  const std::vector<Value> items = value.Items();
  if (items.empty()) throw BadValue{"the list is empty; add an entry or leave the key out"};
  std::vector<decltype(kReadItem(value))> list;
  for (const Value& item : items) {
    item.Try([&](const Value& good) { list.push_back(kReadItem(good)); });
  }
  return list;
}

// Likewise, where an empty list has a plain meaning.
template <auto kReadItem>
auto AsAnyListOf(const Value& value) {
  using List = decltype(AsListOf<kReadItem>(value));
  return value.Items().empty() ? List{} : AsListOf<kReadItem>(value);
}

}  // namespace idlegate::config

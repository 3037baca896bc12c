// Turns values into bytes and back. Each type lists its fields once, for both directions.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "config/config.h"
#include "server/net/unique_fd.h"

namespace idlegate::handoff {

// Why a takeover, or the link that follows it, cannot go on.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A type takes part by having `void Fields(Archive&, T&)`. Reading throws Error at the first fault.
class Archive {
 public:
  // Appends to both. The descriptors stay their owners'.
  Archive(std::string& bytes, std::vector<int>& descriptors);
  // The values that it reads only borrow `descriptors`.
  Archive(std::string_view bytes, std::span<const UniqueFd> descriptors);

  [[nodiscard]] bool reading() const { return out_ == nullptr; }
  // Throws unless every byte and descriptor has been read.
  void ExpectEnd() const;

  template <typename... Values>
  void operator()(Values&... values) {
    (Fields(*this, values), ...);
  }

  // Writes `value` and returns it, or returns what it reads. Seven bits go in a byte, low first.
  uint64_t Number(uint64_t value, uint64_t max = UINT64_MAX);
  bool Flag(bool value) { return Number(value ? 1 : 0, 1) != 0; }
  // The number of the items that follow.
  size_t Count(size_t count);
  void Text(std::string& text);
  // Eight bytes, low first.
  uint64_t Fixed(uint64_t value);
  void Raw(std::span<uint8_t> bytes);
  // `fd` may be -1.
  void Descriptor(int& fd);

  // An enum goes by its place in `choices`, so that its own numbering is free to change.
  template <typename Enum>
  void Choice(Enum& value, std::initializer_list<Enum> choices) {
    const auto place = std::ranges::find(choices, value) - choices.begin();
    value = choices.begin()[Number(place, choices.size() - 1)];
  }

  // The listeners met so far. Each is spelt out once in a message, and then goes by its number.
  std::vector<std::shared_ptr<const ListenerConfig>> listeners;

 private:
  std::string_view Take(size_t size);

  std::string* out_ = nullptr;
  std::vector<int>* out_descriptors_ = nullptr;
  std::string_view in_;
  std::span<const UniqueFd> in_descriptors_;
};

template <std::unsigned_integral Number>
void Fields(Archive& archive, Number& value) {
  value = static_cast<Number>(archive.Number(value, std::numeric_limits<Number>::max()));
}

void Fields(Archive& archive, int64_t& value);
void Fields(Archive& archive, double& value);
void Fields(Archive& archive, Duration& value);
void Fields(Archive& archive, TimePoint& value);

inline void Fields(Archive& archive, std::string& text) { archive.Text(text); }

template <typename First, typename Second>
void Fields(Archive& archive, std::pair<First, Second>& pair) {
  archive(pair.first, pair.second);
}

template <typename Item, size_t kSize>
void Fields(Archive& archive, std::array<Item, kSize>& items) {
  for (Item& item : items) archive(item);
}

template <typename Item>
void Fields(Archive& archive, std::vector<Item>& items) {
  const size_t count = archive.Count(items.size());
  for (size_t i = 0; i < count; ++i) {
    if (archive.reading()) items.emplace_back();
    Fields(archive, items[i]);
  }
}

template <typename Value>
void Fields(Archive& archive, std::optional<Value>& value) {
  if (!archive.Flag(value.has_value())) return;
  if (archive.reading()) value.emplace();
  archive(*value);
}

template <typename Value>
void Fields(Archive& archive, std::unique_ptr<Value>& value) {
  if (!archive.Flag(value != nullptr)) return;
  if (archive.reading()) value = std::make_unique<Value>();
  archive(*value);
}

template <typename Value>
void Fields(Archive& archive, std::shared_ptr<Value>& value) {
  if (!archive.Flag(value != nullptr)) return;
  if (archive.reading()) value = std::make_shared<Value>();
  archive(*value);
}

}  // namespace idlegate::handoff

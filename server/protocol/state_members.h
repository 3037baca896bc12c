// Saves or restores the members of a protocol's state, so that one list serves for both.
#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "server/net/side.h"
#include "server/protocol/protocol_state.h"

namespace idlegate {

// Other releases read what is saved, so neither a tag nor an enumerator's number may change or be
// used again. A member that they do not send is restored as zero.
class StateMembers {
  template <std::integral T>
  static constexpr T kLargest = std::numeric_limits<T>::max();

 public:
  // Without a `source` it saves.
  explicit StateMembers(const SavedState* source = nullptr) : source_(source) {}

  // Returns the value that the member is to have. It takes no reference, so that a bit-field can be
  // a member. An enum must give its `max`.
  template <typename T>
  [[nodiscard]] T operator()(uint32_t tag, T value, std::type_identity_t<T> max = kLargest<T>) {
    if (source_ == nullptr) {
      if (value != T{}) saved_.emplace(tag, static_cast<uint64_t>(value));
      return value;
    }
    const auto found = source_->find(tag);
    if (found == source_->end()) return T{};
    Require(found->second <= static_cast<uint64_t>(max));
    return valid_ ? static_cast<T>(found->second) : T{};
  }

  // Likewise, with a tag for the client's value and one for the upstream's.
  template <typename T>
  [[nodiscard]] PerSide<T> operator()(std::pair<uint32_t, uint32_t> tags, PerSide<T> values,
                                      std::type_identity_t<T> max = kLargest<T>) {
    return {{(*this)(tags.first, values[Side::kClient], max),
             (*this)(tags.second, values[Side::kUpstream], max)}};
  }

  // Refuses a restored state unless a rule that the framer relies on holds.
  void Require(bool holds) { valid_ = valid_ && holds; }

  [[nodiscard]] bool valid() const { return valid_; }
  [[nodiscard]] SavedState TakeSaved() { return std::move(saved_); }

 private:
  const SavedState* source_;
  SavedState saved_;
  bool valid_ = true;
};

}  // namespace idlegate

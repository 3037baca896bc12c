// What a protocol remembers of one session. Only the protocol knows its type.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <new>
#include <type_traits>

namespace idlegate {

// Every idle session pays for these bytes.
inline constexpr size_t kProtocolStateSize = 24;

// A state is trivial, so it has no default member initialisers: it always starts as zeros.
template <typename State>
concept FitsProtocolState =
    std::is_trivial_v<State> && sizeof(State) <= kProtocolStateSize && alignof(State) <= 8;

class ProtocolState {
 public:
  // memmove begins the lifetime of a State and keeps the bytes, as std::start_lifetime_as does in
  // C++23. An optimiser emits no code for it.
  template <FitsProtocolState State>
  State& Edit() {
    return *std::launder(static_cast<State*>(std::memmove(&bytes_, &bytes_, sizeof(State))));
  }

  template <FitsProtocolState State>
  [[nodiscard]] State Get() const {
    State state;
    std::memcpy(&state, &bytes_, sizeof state);
    return state;
  }

 private:
  alignas(8) std::array<std::byte, kProtocolStateSize> bytes_{};
};

// A state as it goes to another process: each member that is not zero, under its tag.
using SavedState = std::map<uint32_t, uint64_t>;

}  // namespace idlegate

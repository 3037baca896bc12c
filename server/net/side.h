// The two ends of a relayed connection, and a pair of values indexed by them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace idlegate {

enum class Side : uint8_t { kClient, kUpstream };

constexpr Side Other(Side side) { return side == Side::kClient ? Side::kUpstream : Side::kClient; }

inline constexpr std::array kSides{Side::kClient, Side::kUpstream};

template <typename T>
struct PerSide : std::array<T, 2> {
  constexpr T& operator[](Side side) { return this->data()[static_cast<size_t>(side)]; }
  constexpr const T& operator[](Side side) const { return this->data()[static_cast<size_t>(side)]; }
};

}  // namespace idlegate

// A string for keys, and for buffers that they pass through, which leaves no copy in freed memory.
#pragma once

#include <cstring>
#include <memory>
#include <string>

namespace idlegate {

template <typename Item>
struct WipingAllocator : std::allocator<Item> {
  void deallocate(Item* items, size_t count) {
    explicit_bzero(items, count * sizeof(Item));
    std::allocator<Item>::deallocate(items, count);
  }
};

// Up to 15 bytes are kept inside the object, and are not wiped.
using SecretBytes = std::basic_string<char, std::char_traits<char>, WipingAllocator<char>>;

}  // namespace idlegate

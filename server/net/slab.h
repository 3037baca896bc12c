// Keeps long-lived objects of one size together. Among the short-lived allocations of a TLS
// handshake, each of them would keep a whole page resident.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <set>

namespace idlegate {

// Used from any thread.
class Slab {
 public:
  explicit Slab(size_t object_size) : object_size_(object_size) {}

  [[nodiscard]] void* Allocate();
  void Free(void* object);

 private:
  struct Chunk {
    std::unique_ptr<std::byte[]> storage;
    size_t used = 0;
    void* freed = nullptr;  // A list through the objects' own first bytes.
  };

  const size_t object_size_;
  std::mutex mutex_;
  std::map<std::byte*, Chunk> chunks_;
  std::set<std::byte*> with_room_;  // The lowest is filled first, so that the others can empty.
};

// Derive `Object` from this to have `new` take it from a Slab.
template <typename Object>
struct InSlab {
  static void* operator new(size_t) { return slab().Allocate(); }
  static void operator delete(void* object) { slab().Free(object); }

 private:
  friend Object;
  InSlab() = default;

  static Slab& slab() {
    static Slab objects(sizeof(Object));
    return objects;
  }
};

}  // namespace idlegate

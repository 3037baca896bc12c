// Bytes that wait for a socket, of which some wait for many other sockets too.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/net/byte_queue.h"

namespace idlegate {

// Immutable, so that queues on any thread can refer to it.
class SharedBytes {
 public:
  explicit SharedBytes(std::string bytes) : bytes_(std::move(bytes)) {}
  SharedBytes(const SharedBytes&) = delete;
  SharedBytes& operator=(const SharedBytes&) = delete;
  ~SharedBytes();

  [[nodiscard]] std::string_view view() const { return bytes_; }
  [[nodiscard]] size_t memory() const { return sizeof *this + bytes_.size(); }
  // Its memory counts in `account` from the first call until it is freed. Not thread-safe.
  void ChargeTo(std::atomic<int64_t>& account) const;

 private:
  std::string bytes_;
  mutable std::atomic<int64_t>* account_ = nullptr;
};

// An empty queue owns no memory.
class SharedQueue {
 public:
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  // The memory that is this queue's alone.
  [[nodiscard]] size_t own_memory() const { return own_.size() + pieces_.size() * sizeof(Piece); }

  void Append(std::string_view copied);
  // All but the first `taken` bytes of it.
  void Append(std::shared_ptr<const SharedBytes> shared, size_t taken = 0);
  // Leaves `other` empty.
  void Append(SharedQueue& other);

  // The first bytes of a queue that is not empty. Short pieces are joined in `scratch`.
  [[nodiscard]] std::string_view Front(std::span<char> scratch) const;
  // Each run of bytes in order, with the SharedBytes that it is the end of, or null.
  [[nodiscard]] std::vector<std::pair<std::string_view, std::shared_ptr<const SharedBytes>>> Runs()
      const;
  void Take(size_t count);
  void Clear();

 private:
  // What is left of `shared`, or without it the next bytes of `own_`.
  struct Piece {
    std::shared_ptr<const SharedBytes> shared;
    size_t size;
  };

  // Stops when `visit`, which takes a piece and its bytes, returns false.
  template <typename Visit>
  void ForEach(Visit visit) const;

  std::vector<Piece> pieces_;
  size_t first_ = 0;
  size_t size_ = 0;
  ByteQueue own_;
};

}  // namespace idlegate

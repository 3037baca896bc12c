// Bytes that wait for a socket. An empty queue owns no memory.
#pragma once

#include <string>
#include <string_view>
#include <utility>

namespace idlegate {

template <typename Bytes>
class BasicByteQueue {
 public:
  BasicByteQueue() = default;
  explicit BasicByteQueue(Bytes bytes) : bytes_(std::move(bytes)) {}

  [[nodiscard]] std::string_view view() const { return std::string_view(bytes_).substr(taken_); }
  [[nodiscard]] size_t size() const { return bytes_.size() - taken_; }
  [[nodiscard]] bool empty() const { return size() == 0; }

  void Append(std::string_view bytes) {
    // Moving the rest only once as much has been taken keeps the cost linear.
    if (taken_ >= size()) {
      bytes_.erase(0, taken_);
      taken_ = 0;
    }
    bytes_.append(bytes);
  }

  void Reserve(size_t total) { bytes_.reserve(taken_ + total); }

  void Take(size_t count) {
    taken_ += count;
    if (empty()) Clear();
  }

  void Clear() {
    Bytes().swap(bytes_);
    taken_ = 0;
  }

 private:
  Bytes bytes_;
  size_t taken_ = 0;
};

using ByteQueue = BasicByteQueue<std::string>;

}  // namespace idlegate

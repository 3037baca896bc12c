// What all the transports of one thread share: the kernel, the work buffers, and the sockets whose
// close has been put off.
#pragma once

#include <deque>
#include <memory>
#include <span>
#include <string>

#include "server/net/kernel.h"

namespace idlegate {

class SocketIo {
 public:
  static constexpr size_t kReadSize = size_t{256} << 10;
  static constexpr size_t kSpliceSize = size_t{1} << 20;

  explicit SocketIo(Kernel& kernel) : kernel_(kernel) {}

  [[nodiscard]] Kernel& kernel() const { return kernel_; }
  // Each of these is valid until the next call for it. `size` is at most kSpliceSize.
  [[nodiscard]] std::span<char> ReadBuffer(size_t size) { return {read_buffer_.get(), size}; }
  [[nodiscard]] std::string& PlainBuffer() { return plain_.erase(); }
  [[nodiscard]] std::string& CipherBuffer() { return cipher_.erase(); }
  void FreeBuffers() {
    std::string().swap(plain_);
    std::string().swap(cipher_);
  }

  void Close(int fd, bool reset) { reset ? kernel_.Abort(fd) : kernel_.Close(fd); }
  // In a mass expiry the clients get their FINs first, and sockets are closed when there is time.
  void CloseLater(int fd, bool reset) { deferred_.push_back({fd, reset}); }
  [[nodiscard]] size_t deferred_closes() const { return deferred_.size(); }
  // Needs deferred_closes().
  void CloseOldestDeferred() {
    Close(deferred_.front().fd, deferred_.front().reset);
    deferred_.pop_front();
  }

 private:
  struct DeferredClose {
    int fd;
    bool reset;
  };

  Kernel& kernel_;
  const std::unique_ptr<char[]> read_buffer_ = std::make_unique_for_overwrite<char[]>(kSpliceSize);
  std::string plain_;
  std::string cipher_;
  std::deque<DeferredClose> deferred_;
};

}  // namespace idlegate

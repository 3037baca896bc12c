// One TCP socket, with a receive state and a send state. It is watched edge-triggered, so what
// epoll has said is remembered here. It buffers nothing.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

#include "server/net/kernel.h"

namespace idlegate {

// Why a socket can no longer be written to.
enum class Break : uint8_t {
  kNone,
  kAfterFin,  // Its own stream had ended cleanly before.
  kReset,
  kUnreachable,
};

// Functions that return an error give a negative errno value, or 0. The owner closes the
// descriptor.
class Socket {
 public:
  // What a read may find. Each includes the one before.
  enum class Input : uint8_t {
    kNone,
    kSome,
    kUrgent,  // A read stops at TCP urgent data, so a short read does not show that none is left.
    kEnd,     // The peer has hung up.
  };

  enum class Output : uint8_t {
    kUnwatched,   // No write has had to wait yet, so EPOLLOUT would only be noise.
    kNeedsWatch,  // The first write has to wait.
    kFull,
    kWritable,
  };

  // Descriptors must be below this.
  static constexpr uint32_t kNoDescriptor = (1U << 24) - 1;

  [[nodiscard]] bool open() const { return fd_ != kNoDescriptor; }
  [[nodiscard]] int fd() const { return open() ? static_cast<int>(fd_) : -1; }
  [[nodiscard]] bool readable() const { return input_ != Input::kNone; }
  [[nodiscard]] bool hung_up() const { return input_ == Input::kEnd; }
  [[nodiscard]] bool writable() const { return output_ == Output::kWritable; }
  [[nodiscard]] bool needs_watch() const { return output_ == Output::kNeedsWatch; }
  [[nodiscard]] bool broken() const { return break_ != Break::kNone; }
  [[nodiscard]] Break why_broken() const { return break_; }
  [[nodiscard]] bool fin_wanted() const { return fin_wanted_; }
  // The last read was large enough that splicing would cost less.
  [[nodiscard]] bool bulk() const { return bulk_; }

  void Open(int fd);
  // Forgets all about the socket, and returns its descriptor or -1.
  [[nodiscard]] int Release();
  [[nodiscard]] bool Watch(Kernel& kernel, uint64_t token, bool output);
  // Returns the socket's pending error.
  [[nodiscard]] int Note(Kernel& kernel, uint32_t epoll_events);
  void ExpectInput(Input more = Input::kSome) { input_ = std::max(Input{input_}, more); }
  void MarkBroken(Break why);

  [[nodiscard]] ssize_t Read(Kernel& kernel, std::span<char> into);
  // A `read` of -EAGAIN means that nothing is left. Whatever is unusual gives 0, for Read() to
  // meet.
  [[nodiscard]] Spliced SpliceTo(Kernel& kernel, const Socket& to, std::span<char> unsent);
  // Returns how much the socket took, or an error other than -EAGAIN.
  [[nodiscard]] ssize_t Write(Kernel& kernel, std::string_view bytes);
  // Finds out that a dial has succeeded without waiting for its event.
  void TestConnection(Kernel& kernel);
  void WantFin() { fin_wanted_ = true; }
  void SendFin(Kernel& kernel);

 private:
  uint32_t fd_ : 24 = kNoDescriptor;
  Input input_ : 2 = Input::kNone;
  Output output_ : 2 = Output::kUnwatched;
  Break break_ : 2 = Break::kNone;
  bool fin_wanted_ : 1 = false;
  bool bulk_ : 1 = false;
};

}  // namespace idlegate

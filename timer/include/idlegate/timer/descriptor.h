// Owns an eventfd or a timerfd: a descriptor that is readable while its counter is not zero.
#pragma once

namespace idlegate::detail {

class CounterDescriptor {
 public:
  // Takes the result of the system call named `call`. Throws std::system_error if that failed.
  CounterDescriptor(int fd, const char* call);
  CounterDescriptor(const CounterDescriptor&) = delete;
  CounterDescriptor& operator=(const CounterDescriptor&) = delete;
  ~CounterDescriptor();

  [[nodiscard]] int fd() const { return fd_; }

  // Zeroes the counter, and returns whether it was above zero.
  bool Clear() noexcept;

 private:
  int fd_;
};

}  // namespace idlegate::detail

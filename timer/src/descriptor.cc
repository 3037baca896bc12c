#include <idlegate/timer/descriptor.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <system_error>

namespace idlegate::detail {

CounterDescriptor::CounterDescriptor(int fd, const char* call) : fd_(fd) {
  if (fd < 0) throw std::system_error(errno, std::system_category(), call);
}

CounterDescriptor::~CounterDescriptor() { ::close(fd_); }

bool CounterDescriptor::Clear() noexcept {
  std::uint64_t count = 0;
  return ::read(fd_, &count, sizeof count) > 0;
}

}  // namespace idlegate::detail

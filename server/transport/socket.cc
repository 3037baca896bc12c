#include "server/transport/socket.h"

#include <cerrno>
#include <utility>

#include "server/net/assert.h"

namespace idlegate {
namespace {

// From this size on, a splice costs less than a read and a write.
constexpr ssize_t kBulkRead = ssize_t{32} << 10;

}  // namespace

void Socket::Open(int fd) {
  IDLEGATE_ASSERT(!open() && fd >= 0 && static_cast<uint32_t>(fd) < kNoDescriptor);
  fd_ = static_cast<uint32_t>(fd) & kNoDescriptor;
}

int Socket::Release() { return std::exchange(*this, {}).fd(); }

bool Socket::Watch(Kernel& kernel, uint64_t token, bool output) {
  constexpr uint32_t kInput = EPOLLIN | EPOLLRDHUP | EPOLLPRI | EPOLLET;
  output_ = output ? Output::kFull : Output::kUnwatched;
  return kernel.Watch(fd(), output ? kInput | EPOLLOUT : kInput, token) == 0;
}

int Socket::Note(Kernel& kernel, uint32_t epoll_events) {
  if (!open()) return 0;
  if ((epoll_events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0) ExpectInput(Input::kEnd);
  if ((epoll_events & EPOLLPRI) != 0) ExpectInput(Input::kUrgent);
  if ((epoll_events & EPOLLIN) != 0) ExpectInput();
  if ((epoll_events & EPOLLOUT) != 0 && output_ == Output::kFull) output_ = Output::kWritable;
  return (epoll_events & EPOLLERR) != 0 ? kernel.TakeError(fd()) : 0;
}

void Socket::MarkBroken(Break why) {
  break_ = why;
  if (broken()) input_ = Input::kEnd;
}

ssize_t Socket::Read(Kernel& kernel, std::span<char> into) {
  const ssize_t result = kernel.Read(fd(), into);
  if (result <= 0) {
    input_ = Input::kNone;
    return result;
  }
  // A short read has emptied the socket, which saves the read that would find nothing.
  if (input_ <= Input::kSome) input_ = result == std::ssize(into) ? Input::kSome : Input::kNone;
  bulk_ = result >= kBulkRead;
  return result;
}

Spliced Socket::SpliceTo(Kernel& kernel, const Socket& to, std::span<char> unsent) {
  Spliced spliced = kernel.Splice(fd(), to.fd(), unsent);
  if (spliced.read > 0) {
    ExpectInput();
    bulk_ = spliced.read >= kBulkRead;
  } else if (spliced.read == -EAGAIN && input_ <= Input::kSome) {
    input_ = Input::kNone;
  } else if (spliced.read == -EAGAIN) {
    spliced.read = 0;
  }
  return spliced;
}

ssize_t Socket::Write(Kernel& kernel, std::string_view bytes) {
  const ssize_t written = kernel.Write(fd(), bytes);
  if (written == std::ssize(bytes) || (written < 0 && written != -EAGAIN)) return written;
  output_ = output_ >= Output::kFull ? Output::kFull : Output::kNeedsWatch;
  return std::max<ssize_t>(written, 0);
}

// An empty write succeeds only on a socket that is connected.
void Socket::TestConnection(Kernel& kernel) {
  if (!writable() && !broken() && kernel.Write(fd(), {}) == 0) output_ = Output::kWritable;
}

void Socket::SendFin(Kernel& kernel) {
  fin_wanted_ = false;
  if (!broken()) kernel.ShutdownWrite(fd());
}

}  // namespace idlegate

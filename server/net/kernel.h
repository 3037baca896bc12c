// Everything that a loop asks of the operating system, so that a simulation can stand in for it.
#pragma once

#include <sys/epoll.h>
#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "config/timeouts.h"
#include "server/net/address.h"

namespace idlegate {

// How far a peer has taken what was written to it.
struct SendProgress {
  uint64_t acknowledged = 0;  // Bytes, since the connection began.
  uint64_t waiting = 0;       // Bytes written and not acknowledged.
  uint32_t window = 0;
  uint32_t unsent = 0;  // Of those that wait, the ones that have never left this host.
  bool retransmitting = false;
  // Bytes wait and none is in flight: the peer's host answers, but its reader is behind.
  bool window_closed = false;
  TimePoint at;  // From after the look, so that a stall is never counted against the peer.
};

// What a peer's host is not known to have, also once the connection has broken.
struct Undelivered {
  uint64_t unacknowledged = 0;
  uint64_t unsent = 0;
  bool retransmitting = false;
};

struct Spliced {
  ssize_t read = 0;  // As from Read(), except that an urgent byte can make it 0 or -EAGAIN.
  size_t unsent = 0;
  int write_error = 0;
};

// One for each loop, used from that loop's thread. Failures come back as negative errno values.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // The real one: epoll, with a timerfd for deadlines.
  static std::unique_ptr<Kernel> Linux();

  virtual TimePoint Now() = 0;
  // Adds `fd` to the epoll set, or changes what it is watched for.
  virtual int Watch(int fd, uint32_t events, uint64_t token) = 0;
  virtual void Unwatch(int fd) = 0;
  // Returns how many of `events` it filled. A deadline of TimePoint::min() only polls.
  virtual size_t Wait(std::span<epoll_event> events, TimePoint deadline) = 0;
  virtual void SleepUntil(TimePoint deadline) = 0;

  virtual int Accept(int listener, Address& peer) = 0;
  // Starts a connection. EPOLLOUT says that it stands, EPOLLERR that it failed.
  // EADDRNOTAVAIL means only that no source port is free.
  virtual int Connect(const Address& to) = 0;
  virtual void KeepAlive(int fd, Duration idle) = 0;
  // While this is on, the end of the process resets the connection, and so would Close().
  virtual void ResetOnClose(int fd, bool reset) = 0;
  virtual Address LocalAddress(int fd) = 0;
  virtual int TakeError(int fd) = 0;
  virtual ssize_t Read(int fd, std::span<char> into) = 0;
  // How many bytes have arrived and wait to be read.
  virtual size_t Unread(int fd) = 0;
  // When the latest byte arrived, to within a few milliseconds.
  virtual TimePoint LastArrival(int fd) = 0;
  virtual ssize_t Write(int fd, std::string_view bytes) = 0;
  // Reads from one socket and writes to the other without a copy. `unsent` is as large as the
  // read may be, and gets what `to` would not take, for Write() to deal with.
  virtual Spliced Splice(int from, int to, std::span<char> unsent) = 0;
  // The cheap part of Progress(): how many bytes wait.
  virtual size_t Unacknowledged(int fd) = 0;
  virtual SendProgress Progress(int fd) = 0;
  virtual void ShutdownWrite(int fd) = 0;
  virtual void Close(int fd) = 0;
  // Closes with a reset.
  virtual void Abort(int fd) = 0;
  // Lets go of a socket that lives on in another process.
  virtual void Disown(int fd) = 0;
  // Another process may hold copies of the sockets, so closing one must end it explicitly.
  virtual void AssumeSharedSockets() = 0;
};

}  // namespace idlegate

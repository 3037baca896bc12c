// The Kernel that makes real system calls.
#include <fcntl.h>
#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <ctime>
#include <system_error>
#include <tuple>

#include "server/net/kernel.h"
#include "server/net/listen.h"
#include "server/net/socket_options.h"
#include "server/net/unique_fd.h"

namespace idlegate {
namespace {

template <typename Result>
Result OrErrno(Result result) {
  return result < 0 ? -errno : result;
}

timespec ToTimespec(TimePoint time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time.time_since_epoch());
  return {seconds.count(), (time.time_since_epoch() - seconds).count()};
}

uint32_t QueueLength(int fd, unsigned long queue) {
  int queued = 0;
  ioctl(fd, queue, &queued);
  return static_cast<uint32_t>(queued);
}

tcp_info TcpInfo(int fd) {
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size);
  return info;
}

size_t SendRoom(int fd) {
  std::array<uint32_t, SK_MEMINFO_VARS> memory{};
  socklen_t size = sizeof memory;
  getsockopt(fd, SOL_SOCKET, SO_MEMINFO, memory.data(), &size);
  const uint32_t capacity = memory[SK_MEMINFO_SNDBUF];
  return capacity - std::min(capacity, memory[SK_MEMINFO_WMEM_QUEUED]);
}

// Linux gives EADDRNOTAVAIL both when source ports have run out and when it has no source address,
// as for ::1 with IPv6 off. Connecting a UDP socket sends nothing, and fails only for the second.
bool HasRoute(sockaddr_storage& to, socklen_t size) {
  const UniqueFd fd(socket(to.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return connect(fd.get(), reinterpret_cast<sockaddr*>(&to), size) == 0 || errno != EADDRNOTAVAIL;
}

class LinuxKernel final : public Kernel {
 public:
  LinuxKernel()
      : epoll_(epoll_create1(EPOLL_CLOEXEC)),
        alarm_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) {
    // Edge-triggered, so that the alarm never has to be read.
    std::array<int, 2> ends{-1, -1};
    if (!epoll_ || !alarm_ || pipe2(ends.data(), O_NONBLOCK | O_CLOEXEC) < 0 ||
        Watch(alarm_.get(), EPOLLIN | EPOLLET, kAlarmToken) < 0) {
      throw std::system_error(errno, std::generic_category(), "cannot create an event loop");
    }
    pipe_out_ = UniqueFd(ends[0]);
    pipe_in_ = UniqueFd(ends[1]);
    // Best effort: a smaller pipe only means shorter splices.
    fcntl(pipe_in_.get(), F_SETPIPE_SZ, kPipeSize);
  }

  TimePoint Now() override { return std::chrono::steady_clock::now(); }

  int Watch(int fd, uint32_t events, uint64_t token) override {
    epoll_event event{.events = events, .data = {.u64 = token}};
    const int added = OrErrno(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event));
    return added != -EEXIST ? added : OrErrno(epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, fd, &event));
  }

  void Unwatch(int fd) override { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

  // epoll's own timeout runs late by a thousandth of its length, and sets a kernel timer on every
  // call. A timerfd does neither.
  size_t Wait(std::span<epoll_event> events, TimePoint deadline) override {
    const bool poll = deadline <= TimePoint();
    // An alarm that is too early costs one wake-up, which is less than moving it at every close.
    if (!poll && deadline < alarm_at_) {
      const itimerspec setting{{}, ToTimespec(deadline)};
      timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
      alarm_at_ = deadline;
    }
    const int count =
        epoll_wait(epoll_.get(), events.data(), static_cast<int>(events.size()), poll ? 0 : -1);
    const auto filled = events.first(static_cast<size_t>(std::max(count, 0)));
    const auto alarms = std::ranges::remove_if(
        filled, [](const epoll_event& event) { return event.data.u64 == kAlarmToken; });
    if (!alarms.empty()) alarm_at_ = kNever;
    return filled.size() - alarms.size();
  }

  void SleepUntil(TimePoint deadline) override {
    const timespec until = ToTimespec(deadline);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, nullptr);
  }

  int Accept(int listener, Address& peer) override {
    sockaddr_storage storage;
    auto* address = reinterpret_cast<sockaddr*>(&storage);
    socklen_t size = sizeof storage;
    const int fd = OrErrno(accept4(listener, address, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (fd >= 0) peer = Address::FromSockaddr(address);
    return fd;
  }

  int Connect(const Address& to) override {
    sockaddr_storage storage;
    const socklen_t size = to.ToSockaddr(storage);
    UniqueFd fd(socket(storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (!fd) return -errno;
    SetRelayOptions(fd.get());
    const int result = OrErrno(connect(fd.get(), reinterpret_cast<sockaddr*>(&storage), size));
    if (result == -EADDRNOTAVAIL && !HasRoute(storage, size)) return -ENETUNREACH;
    return result < 0 && result != -EINPROGRESS ? result : fd.Release();
  }

  void KeepAlive(int fd, Duration idle) override {
    SetOption(fd, SOL_SOCKET, SO_KEEPALIVE, idle != kOff ? 1 : 0);
    if (idle == kOff) return;
    constexpr int64_t kKernelMaximum = 32767;
    const auto seconds = static_cast<int>(
        std::min(std::chrono::ceil<std::chrono::seconds>(idle).count(), kKernelMaximum));
    // The probes together take about as long as the silence before them.
    const int probes = std::clamp(seconds, 2, 4);
    SetOption(fd, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
    SetOption(fd, IPPROTO_TCP, TCP_KEEPINTVL, std::max(seconds / probes, 1));
    SetOption(fd, IPPROTO_TCP, TCP_KEEPCNT, probes);
  }

  Address LocalAddress(int fd) override { return BoundAddress(fd); }

  int TakeError(int fd) override {
    int error = 0;
    socklen_t size = sizeof error;
    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size) < 0 ? -errno : -error;
  }

  ssize_t Read(int fd, std::span<char> into) override {
    return OrErrno(recv(fd, into.data(), into.size(), 0));
  }

  size_t Unread(int fd) override { return QueueLength(fd, SIOCINQ); }

  TimePoint LastArrival(int fd) override {
    const std::chrono::milliseconds age(TcpInfo(fd).tcpi_last_data_recv);
    return Now() - age;
  }

  ssize_t Write(int fd, std::string_view bytes) override {
    return OrErrno(send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL));
  }

  // The pipe is shared by all of the loop's connections, so each call leaves it empty.
  Spliced Splice(int from, int to, std::span<char> unsent) override {
    constexpr unsigned kFlags = SPLICE_F_MOVE | SPLICE_F_NONBLOCK;
    // What `to` does not take has to be copied, so read little more than it has room for.
    const size_t size = std::min(unsent.size(), SendRoom(to) + kSpliceExcess);
    Spliced result{OrErrno(splice(from, nullptr, pipe_in_.get(), nullptr, size, kFlags))};
    if (result.read <= 0) return result;
    const ssize_t sent =
        OrErrno(splice(pipe_out_.get(), nullptr, to, nullptr, result.read, kFlags));
    if (sent < 0 && sent != -EAGAIN) result.write_error = static_cast<int>(sent);
    if (sent < result.read) {
      // A splice that has moved some bytes swallows the error that stops it. What is left is EPIPE,
      // which would pass a reset off as a clean end.
      if (const ssize_t error = sent > 0 ? Write(to, {}) : 0; error < 0 && error != -EAGAIN) {
        result.write_error = error == -EPIPE ? -ECONNRESET : static_cast<int>(error);
      }
      result.unsent = std::max<ssize_t>(read(pipe_out_.get(), unsent.data(), unsent.size()), 0);
    }
    return result;
  }

  size_t Unacknowledged(int fd) override { return QueueLength(fd, SIOCOUTQ); }

  SendProgress Progress(int fd) override {
    const uint32_t waiting = QueueLength(fd, SIOCOUTQ);
    const tcp_info info = TcpInfo(fd);
    // A host answers window probes at a limited rate, so one or two may go unanswered.
    const bool host_answers = info.tcpi_probes < 3;
    return {
        .acknowledged = info.tcpi_bytes_acked,
        .waiting = waiting,
        .window = info.tcpi_snd_wnd,
        .unsent = info.tcpi_notsent_bytes,
        .retransmitting = info.tcpi_retransmits != 0,
        .window_closed = host_answers && info.tcpi_snd_wnd < std::min(info.tcpi_snd_mss, waiting),
        .at = Now()};
  }

  void ShutdownWrite(int fd) override { shutdown(fd, SHUT_WR); }

  void Close(int fd) override {
    if (shared_sockets_) {
      Unwatch(fd);
      shutdown(fd, SHUT_RDWR);
    }
    close(fd);
  }

  void ResetOnClose(int fd, bool reset) override {
    const linger option{.l_onoff = reset ? 1 : 0, .l_linger = 0};
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &option, sizeof option);
  }

  void Abort(int fd) override {
    if (shared_sockets_) Unwatch(fd);
    // Disconnecting resets at once, whoever else holds the socket.
    const sockaddr nowhere{.sa_family = AF_UNSPEC};
    std::ignore = connect(fd, &nowhere, sizeof nowhere);
    close(fd);
  }

  // epoll follows the socket, and not the descriptor.
  void Disown(int fd) override {
    Unwatch(fd);
    close(fd);
  }

  void AssumeSharedSockets() override { shared_sockets_ = true; }

 private:
  static constexpr uint64_t kAlarmToken = ~uint64_t{0};
  static constexpr int kPipeSize = 1 << 20;
  static constexpr size_t kSpliceExcess = size_t{32} << 10;

  UniqueFd epoll_;
  UniqueFd alarm_;
  UniqueFd pipe_out_;
  UniqueFd pipe_in_;
  TimePoint alarm_at_ = kNever;
  bool shared_sockets_ = false;
};

}  // namespace

std::unique_ptr<Kernel> Kernel::Linux() { return std::make_unique<LinuxKernel>(); }

}  // namespace idlegate

// A clock, a descriptor table and an epoll for each worker, with no system behind them.
#pragma once

#include <deque>
#include <functional>
#include <queue>
#include <set>
#include <stdexcept>
#include <utility>
#include <vector>

#include "server/net/kernel.h"
#include "tests/sim/fake_socket.h"
#include "tests/sim/random.h"

namespace idlegate::sim {

// A broken promise, or a misuse of the kernel.
struct Violation : std::runtime_error {
  using runtime_error::runtime_error;
};

inline void Expect(bool holds, const char* what) {
  if (!holds) throw Violation(what);
}

struct FakeNetwork {
  // Above any real one, such as a mailbox's.
  static constexpr int kFirstFd = 1 << 21;

  explicit FakeNetwork(uint64_t seed) : random(seed) {}

  FakeSocket& NewSocket();
  // Gives the lowest free number, as Linux does, so that descriptors are reused at once.
  int Install(FakeSocket& socket);
  FakeSocket& At(int fd);
  FakeSocket& Uninstall(int fd);

  TimePoint now{std::chrono::hours(1)};
  Random random;
  // Short reads and writes, refused writes, and wake-ups with nothing behind them.
  bool erratic = false;
  // Told of each socket that the gateway dials, and of the client's socket that it is for.
  std::function<void(FakeSocket& upstream, FakeSocket& client)> on_dial;
  // Optional. Told just before the gateway closes a socket.
  std::function<void()> on_close;

  std::deque<FakeSocket> sockets;
  std::deque<FakeSocket*> backlog;
  std::vector<FakeSocket*> descriptors;
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> free_descriptors;
  std::set<int> disowned;  // In a takeover, until the next process takes them.
  size_t open_descriptors = 0;
  uint64_t socket_calls = 0;
};

class FakeKernel final : public Kernel {
 public:
  explicit FakeKernel(FakeNetwork& network) : network_(network) {}

  void Raise(FakeSocket& socket) { edges_.push_back(&socket); }
  // Upstreams dialled for the connection in `slot` are this client's.
  void SetClient(uint32_t slot, FakeSocket& client);
  // Whether a real loop would return from its wait now.
  [[nodiscard]] bool HasEvents() const {
    return !edges_.empty() || (listener_token_ != 0 && !network_.backlog.empty());
  }
  // Whether the last Wait() would have slept, had nothing been ready.
  [[nodiscard]] bool slept() const { return slept_; }

  TimePoint Now() override { return network_.now; }
  int Watch(int fd, uint32_t events, uint64_t token) override;
  void Unwatch(int fd) override;
  size_t Wait(std::span<epoll_event> events, TimePoint deadline) override;
  void SleepUntil(TimePoint deadline) override { network_.now = std::max(network_.now, deadline); }
  int Accept(int listener, Address& peer) override;
  int Connect(const Address& to) override;
  void KeepAlive(int fd, Duration idle) override;
  void ResetOnClose(int fd, bool reset) override { network_.At(fd).resets_on_close = reset; }
  Address LocalAddress(int) override { return *Address::Parse("127.0.0.1", 7000); }
  int TakeError(int fd) override { return -std::exchange(network_.At(fd).error, 0); }
  ssize_t Read(int fd, std::span<char> into) override;
  size_t Unread(int fd) override { return network_.At(fd).input.size(); }
  TimePoint LastArrival(int fd) override { return network_.At(fd).last_arrival; }
  ssize_t Write(int fd, std::string_view bytes) override;
  Spliced Splice(int from, int to, std::span<char> unsent) override;
  size_t Unacknowledged(int fd) override { return network_.At(fd).unacknowledged.size(); }
  SendProgress Progress(int fd) override;
  void ShutdownWrite(int fd) override { network_.At(fd).ShutdownWrite(); }
  void Close(int fd) override {
    FakeSocket& socket = network_.Uninstall(fd);
    socket.Close(socket.resets_on_close);
  }
  void Abort(int fd) override { network_.Uninstall(fd).Close(true); }
  void Disown(int fd) override { network_.disowned.insert(fd); }
  void AssumeSharedSockets() override {}

 private:
  FakeNetwork& network_;
  std::deque<FakeSocket*> edges_;
  std::vector<FakeSocket*> clients_;  // By slot, to tell whose upstream a socket is.
  uint64_t listener_token_ = 0;
  bool slept_ = false;
};

}  // namespace idlegate::sim

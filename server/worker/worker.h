// One loop's share of the gateway: it owns its connections and gives each kind of work its turn.
#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "server/worker/acceptor.h"
#include "server/worker/context.h"
#include "server/worker/gatherer.h"
#include "server/worker/pressure.h"

namespace idlegate {

// While its loop runs, other threads reach it only by posting to that loop.
class Worker final : private EventLoop::Driver {
 public:
  Worker(std::unique_ptr<Kernel> kernel, Commons& commons, size_t index);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  virtual ~Worker();

  [[nodiscard]] EventLoop& loop() const { return *context_.loop; }
  [[nodiscard]] Context& context() { return context_; }
  [[nodiscard]] Acceptor& acceptor() { return acceptor_; }

  // Sets every connection's timer by the listeners in force, a slice each turn.
  void Retime(std::function<void()> done);
  // Calls `slice` until it returns false. One slice of all such work runs each turn.
  void RunInSlices(std::function<bool()> slice) { sweeps_.push_back(std::move(slice)); }
  // Visits the connections above `after`, a slice each turn, until `visit` returns false.
  void Sweep(SessionId after, std::function<bool(Connection&)> visit, std::function<void()> done);
  [[nodiscard]] bool sweeping() const { return !sweeps_.empty(); }
  // Calls `done` when no connection is left and their events are published.
  void WhenEmpty(std::function<void()> done);
  // Carries out the closes that were put off, at most `budget` of them.
  void CloseDeferred(size_t budget);

 private:
  void Prefetch(uint64_t token) override { context_.table.Prefetch(RefIn(token)); }
  void OnEvent(uint64_t token, uint32_t epoll_events) override;
  bool EndTurn(bool timers_due) override;
  Duration GatherDelay() override;

  void Authorized(SessionId id, const AuthAnswer& answer);
  void Claimed(SessionId id, const Identity& identity, bool granted);
  void Serve(std::deque<ConnectionRef>& queue, size_t budget);
  void ServeHandshakes();
  void ContinueSweep();

  Context context_;
  Acceptor acceptor_{context_};
  Pressure pressure_{context_};
  Gatherer gatherer_;
  std::deque<std::function<bool()>> sweeps_;
  std::vector<std::function<void()>> when_empty_;
};

}  // namespace idlegate

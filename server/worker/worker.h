// One loop's share of the gateway: it owns its connections and gives each kind of work its turn.
#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "server/worker/acceptor.h"
#include "server/worker/burst_watch.h"
#include "server/worker/overload_watch.h"
#include "server/worker/worker_parts.h"

namespace idlegate {

// While its loop runs, other threads reach it only by posting to that loop.
class Worker final : private EventLoop::Driver, private ObserverLink::Receiver {
 public:
  Worker(std::unique_ptr<Kernel> kernel, SharedState& shared, size_t index)
      : Worker(std::make_shared<EventLoop>(std::move(kernel)), shared, index) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  virtual ~Worker();

  [[nodiscard]] size_t index() const { return parts_.index; }
  [[nodiscard]] EventLoop& loop() const { return *parts_.loop; }
  [[nodiscard]] SharedState& shared() const { return parts_.shared; }
  [[nodiscard]] ConnectionTable& table() { return parts_.table; }
  [[nodiscard]] Bindings& bindings() { return parts_.bindings; }
  [[nodiscard]] Acceptor& acceptor() { return acceptor_; }

  // Sets every connection's timer by the listeners in force, a slice each turn.
  void Retime(std::function<void()> done);
  // Calls `slice` until it returns false. One slice of all such work runs each turn.
  void RunInSlices(std::function<bool()> slice) { sweeps_.push_back(std::move(slice)); }
  // Visits the connections above `after`, a slice each turn, until `visit` returns false.
  void Sweep(SessionId after, std::function<bool(Connection&)> visit, std::function<void()> done);
  // Calls `done` when no connection is left and their events are published.
  void WhenEmpty(std::function<void()> done) { when_empty_.push_back(std::move(done)); }
  // Carries out the closes that were put off, at most `budget` of them.
  void CloseDeferred(size_t budget);

 private:
  Worker(const std::shared_ptr<EventLoop>& loop, SharedState& shared, size_t index);

  void Prefetch(uint64_t token) override { parts_.table.Prefetch(RefIn(token)); }
  void OnEvent(uint64_t token, uint32_t epoll_events) override;
  bool EndTurn(bool timers_due) override;
  Duration GatherDelay() override;
  void Authorized(SessionId id, const AuthAnswer& answer) override;
  void Claimed(SessionId id, const Identity& identity, bool granted) override;

  void ServeHandshakes();
  void ServeRedials();
  void ContinueSweep();
  void ReturnMemory();

  WorkerParts parts_;
  Acceptor acceptor_{parts_};
  OverloadWatch overload_{parts_};
  BurstWatch bursts_{loop(), [this] { ReturnMemory(); }};
  Alarm redial_{loop(), [] {}};  // It only has to wake the loop.
  std::deque<std::function<bool()>> sweeps_;
  std::vector<std::function<void()>> when_empty_;
};

}  // namespace idlegate

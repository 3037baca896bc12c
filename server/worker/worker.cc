#include "server/worker/worker.h"

#include "server/net/heap_trimmer.h"
#include "server/worker/connection_driver.h"

namespace idlegate {
namespace {

// Budgets for one turn.
constexpr size_t kReadyPerTurn = 64;
constexpr size_t kHandshakesPerTurn = 32;
constexpr Duration kHandshakeTimePerTurn = std::chrono::microseconds(500);
constexpr size_t kRedialsPerTurn = 32;
constexpr size_t kSweptPerTurn = 128;
constexpr size_t kClosesPerTurn = 64;
// Past this many, sockets are closed even while clients' deadlines are due.
constexpr size_t kMaxDeferredCloses = 32768;

void RunQueued(ConnectionQueue& queue, size_t budget) {
  for (; budget != 0 && !queue.empty(); --budget) {
    Connection* connection = queue.Pop();
    if (connection == nullptr) continue;
    ConnectionDriver driver(*connection);
    connection->session.Reconsider(driver.step());
    driver.Run();
  }
}

}  // namespace

Worker::Worker(const std::shared_ptr<EventLoop>& loop, SharedState& shared, size_t index)
    : parts_{loop, shared, index, ObserverLink(shared.observer, loop, *this)} {
  loop->set_driver(this);
}

Worker::~Worker() {
  CloseDeferred(SIZE_MAX);
  parts_.table.ForEach(0, [this](Connection& connection) {
    for (const int fd : ConnectionDriver(connection).Remove()) {
      if (fd >= 0) parts_.io.Close(fd, false);
    }
    return true;
  });
}

void Worker::Retime(std::function<void()> done) {
  const auto refresh = [this](Connection& connection) {
    ClientLimits::Recount(connection, parts_.bindings.LatestConfig(connection.listener()));
    ConnectionDriver driver(connection);
    driver.KeepAliveIfUnwatched();
    driver.Run();
    return true;
  };
  Sweep(0, refresh, std::move(done));
}

void Worker::Sweep(SessionId after, std::function<bool(Connection&)> visit,
                   std::function<void()> done) {
  RunInSlices([this, after, visit = std::move(visit), done = std::move(done)]() mutable {
    size_t left = kSweptPerTurn;
    parts_.table.ForEach(after, [&](Connection& connection) {
      after = connection.session.id();
      return visit(connection) && --left != 0;
    });
    if (left != 0) done();
    return left == 0;
  });
}

void Worker::OnEvent(uint64_t token, uint32_t epoll_events) {
  Connection* connection = parts_.table.Find(RefIn(token));
  if (connection == nullptr) return;
  connection->transport.Note(parts_.io, SideIn(token), epoll_events);
  if (!connection->In(Connection::kReady)) ConnectionDriver(*connection).Run();
}

void Worker::Authorized(SessionId id, const AuthAnswer& answer) {
  Connection* connection = parts_.table.Find(id);
  if (connection == nullptr) return;
  ConnectionDriver driver(*connection);
  connection->session.Authorized(driver.step(), answer);
  driver.KeepAliveIfUnwatched();
  driver.Run();
}

void Worker::Claimed(SessionId id, const Identity& identity, bool granted) {
  Connection* connection = parts_.table.Find(id);
  if (connection != nullptr && connection->session.lifecycle().phase() == Phase::kClaiming) {
    ConnectionDriver driver(*connection);
    connection->session.Claimed(driver.step(), granted);
    driver.Run();
  } else if (granted) {
    parts_.observer.DropClaim(id, identity);
  }
}

void Worker::ServeHandshakes() {
  ConnectionQueue& handshakes = parts_.queues.handshakes;
  if (handshakes.empty()) return;
  parts_.gatherer.NoteTalk();
  const TimePoint until = loop().Now() + kHandshakeTimePerTurn;
  for (size_t left = kHandshakesPerTurn; left != 0 && !handshakes.empty(); --left) {
    if (Connection* connection = handshakes.Pop()) ConnectionDriver(*connection).RunHandshake();
    if (loop().Now() >= until) return;
  }
}

void Worker::ServeRedials() {
  RedialQueue& redials = parts_.redials;
  if (redials.due() > loop().turn_started()) return;
  for (size_t left = kRedialsPerTurn; left != 0; --left) {
    Connection* connection = redials.Next(loop().Now());
    if (connection == nullptr) break;
    ConnectionDriver driver(*connection);
    connection->session.Redial(driver.step());
    driver.Run();
  }
  redials.due() != kNever ? redial_.SetAt(std::max(redials.due(), loop().turn_started()))
                          : redial_.Cancel();
}

void Worker::ContinueSweep() {
  if (sweeps_.empty()) return;
  std::function<bool()> slice = std::move(sweeps_.front());
  sweeps_.pop_front();
  if (slice()) sweeps_.push_back(std::move(slice));
}

void Worker::CloseDeferred(size_t budget) {
  for (; budget != 0 && parts_.io.deferred_closes() != 0; --budget) {
    parts_.io.CloseOldestDeferred();
    parts_.shared.descriptors.Add(-1);
  }
}

void Worker::ReturnMemory() {
  for (OutputBatch& batch : parts_.output) batch.Free();
  parts_.io.FreeBuffers();
  HeapTrimmer::ShortenOwnHeap();
  parts_.shared.memory_freed();
}

bool Worker::EndTurn(bool timers_due) {
  RunQueues& queues = parts_.queues;
  // One that is queued again waits for the next turn.
  RunQueued(queues.ready, std::min(queues.ready.size(), kReadyPerTurn));
  RunQueued(queues.leaving, kReadyPerTurn);
  ServeHandshakes();
  ContinueSweep();
  const bool senders_left =
      parts_.senders.Serve([](Connection& sender) { ConnectionDriver(sender).Run(); });
  ServeRedials();
  overload_.EndTurn();
  bursts_.EndTurn(parts_.memory.bytes() + static_cast<int64_t>(parts_.table.allocated_bytes()));
  parts_.observer.Publish();

  const size_t deferred = parts_.io.deferred_closes();
  CloseDeferred(deferred > kMaxDeferredCloses ? deferred - kMaxDeferredCloses
                : timers_due                  ? 0
                                              : kClosesPerTurn);
  const bool closes_left = parts_.io.deferred_closes() != 0;
  parts_.table.Compact();
  parts_.bindings.DropUnused();
  if (parts_.table.size() == 0 && !closes_left) {
    for (const auto& done : std::exchange(when_empty_, {})) done();
  }

  const TimePoint started = loop().turn_started();
  acceptor_.EndTurn();
  parts_.gatherer.EndTurn(started, parts_.shared.batch_delay);
  parts_.load.loop_lag.Record(loop().Now() - started);
  return senders_left || closes_left || parts_.redials.due() < started || !queues.empty() ||
         !sweeps_.empty();
}

Duration Worker::GatherDelay() {
  return parts_.gatherer.gathering() ? parts_.shared.batch_delay.load() : Duration::zero();
}

}  // namespace idlegate

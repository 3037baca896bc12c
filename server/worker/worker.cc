#include "server/worker/worker.h"

#include "server/worker/pump.h"
#include "server/worker/sender_queue.h"

namespace idlegate {
namespace {

// Budgets for one turn.
constexpr size_t kReadyPerTurn = 64;
constexpr size_t kHandshakesPerTurn = 32;
constexpr Duration kHandshakeTimePerTurn = std::chrono::microseconds(500);
constexpr size_t kSweptPerTurn = 128;
constexpr size_t kClosesPerTurn = 64;
// Past this many, sockets are closed even while clients' deadlines are due.
constexpr size_t kMaxDeferredCloses = 32768;

}  // namespace

Worker::Worker(std::unique_ptr<Kernel> kernel, Commons& commons, size_t index)
    : context_(std::make_shared<EventLoop>(std::move(kernel)), commons, index) {
  loop().set_driver(this);
  context_.authorized = std::bind_front(&Worker::Authorized, this);
  context_.claimed = std::bind_front(&Worker::Claimed, this);
}

Worker::~Worker() {
  CloseDeferred(SIZE_MAX);
  context_.table.ForEach(0, [this](Connection& connection) {
    for (const Side side : kSides) Channel(context_, connection, side).Close(false, false);
    Pump::Remove(context_, connection);
    return true;
  });
}

void Worker::Retime(std::function<void()> done) {
  const auto refresh = [this](Connection& connection) {
    acceptor_.CountAddress(connection);
    Pump pump(context_, connection);
    pump.KeepAliveIfUnwatched();
    pump.Run();
    return true;
  };
  Sweep(0, refresh, std::move(done));
}

void Worker::Sweep(SessionId after, std::function<bool(Connection&)> visit,
                   std::function<void()> done) {
  RunInSlices([this, after, visit = std::move(visit), done = std::move(done)]() mutable {
    size_t left = kSweptPerTurn;
    context_.table.ForEach(after, [&](Connection& connection) {
      after = connection.session.id;
      return visit(connection) && --left != 0;
    });
    if (left != 0) done();
    return left == 0;
  });
}

void Worker::WhenEmpty(std::function<void()> done) { when_empty_.push_back(std::move(done)); }

void Worker::OnEvent(uint64_t token, uint32_t epoll_events) {
  Connection* connection = context_.table.Find(RefIn(token));
  if (connection == nullptr) return;
  Channel(context_, *connection, SideIn(token)).Note(epoll_events);
  if (!connection->queued) Pump(context_, *connection).Run();
}

void Worker::Authorized(SessionId id, const AuthAnswer& answer) {
  Connection* connection = context_.table.Find(id);
  if (connection == nullptr) return;
  Pump pump(context_, *connection);
  pump.machine().Authorized(answer.admitted, answer.identity, answer.timeouts);
  pump.KeepAliveIfUnwatched();
  pump.Run();
}

void Worker::Claimed(SessionId id, const Identity& identity, bool granted) {
  Connection* connection = context_.table.Find(id);
  if (connection != nullptr && connection->session.phase == Phase::kClaiming) {
    Pump pump(context_, *connection);
    pump.machine().Claimed(granted);
    pump.Run();
  } else if (granted) {
    context_.events.push_back(
        {.type = SessionEvent::Type::kClaimDropped, .session = id, .identity = identity});
  }
}

void Worker::Serve(std::deque<ConnectionRef>& queue, size_t budget) {
  for (; budget != 0 && !queue.empty(); --budget) {
    Connection* connection = context_.table.Find(queue.front());
    queue.pop_front();
    if (connection == nullptr) continue;
    connection->queued = false;
    Pump pump(context_, *connection);
    pump.machine().Reconsider();
    pump.Run();
  }
}

void Worker::ServeHandshakes() {
  if (context_.handshakes.empty()) return;
  context_.talk_this_turn = true;
  const TimePoint until = loop().Now() + kHandshakeTimePerTurn;
  for (size_t left = kHandshakesPerTurn; left != 0 && !context_.handshakes.empty(); --left) {
    Connection* connection = context_.table.Find(context_.handshakes.front());
    context_.handshakes.pop_front();
    if (connection == nullptr) continue;
    connection->queued_for_handshake = false;
    Pump(context_, *connection).RunHandshake();
    if (loop().Now() >= until) return;
  }
}

void Worker::ContinueSweep() {
  if (sweeps_.empty()) return;
  std::function<bool()> slice = std::move(sweeps_.front());
  sweeps_.pop_front();
  if (slice()) sweeps_.push_back(std::move(slice));
}

void Worker::CloseDeferred(size_t budget) {
  auto& closes = context_.deferred_closes;
  for (; budget != 0 && !closes.empty(); --budget, closes.pop_front()) {
    const auto [fd, reset] = closes.front();
    reset ? context_.kernel.Abort(fd) : context_.kernel.Close(fd);
    --context_.commons.descriptors;
  }
}

bool Worker::EndTurn(bool timers_due) {
  Serve(context_.ready, std::min(context_.ready.size(), kReadyPerTurn));
  Serve(context_.leaving, kReadyPerTurn);
  ServeHandshakes();
  ContinueSweep();
  const bool senders_left = sender_queue::Serve(context_);
  pressure_.Attend();
  if (!context_.events.empty()) context_.commons.observer.Publish(context_.events);
  const size_t deferred = context_.deferred_closes.size();
  CloseDeferred(deferred > kMaxDeferredCloses ? deferred - kMaxDeferredCloses
                : timers_due                  ? 0
                                              : kClosesPerTurn);
  context_.table.Compact();
  if (std::exchange(context_.binding_emptied, false)) acceptor_.DropUnusedBindings();
  if (context_.table.size() == 0 && context_.deferred_closes.empty()) {
    for (const auto& done : std::exchange(when_empty_, {})) done();
  }

  const TimePoint started = loop().turn_started();
  gatherer_.EndTurn(started, std::exchange(context_.beating_this_turn, 0),
                    std::exchange(context_.talk_this_turn, false), context_.commons.batch_delay);
  context_.gauges().loop_lag.Record(loop().Now() - started);
  ++context_.turn;
  return senders_left || !context_.ready.empty() || !context_.leaving.empty() ||
         !context_.handshakes.empty() || !sweeps_.empty() || !context_.deferred_closes.empty();
}

Duration Worker::GatherDelay() {
  return gatherer_.gathering() ? context_.commons.batch_delay.load() : Duration::zero();
}

}  // namespace idlegate

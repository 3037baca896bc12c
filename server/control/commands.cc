#include "server/control/commands.h"

#include <algorithm>

#include "server/worker/connection_driver.h"

namespace idlegate::commands {
namespace {

using Kind = SessionCommand::Kind;
using Status = CommandResult::Status;

bool Matches(const SessionQuery& query, const Connection& connection) {
  const Session& session = connection.session;
  if (!session.live()) return false;
  if (query.identity && session.identity().text() != *query.identity) return false;
  if (query.address &&
      (session.address().ip != query.address->ip ||
       (query.address->port != 0 && session.address().port != query.address->port))) {
    return false;
  }
  return !query.listener || std::ranges::count(connection.binding->names, *query.listener) != 0;
}

SessionInfo DescribeAt(const Step& step, const Connection& connection) {
  const Session& session = connection.session;
  const Liveness::State& clocks = session.liveness().state();
  SessionInfo info{.id = session.id(),
                   .listener = connection.binding->route.config,
                   .address = session.address(),
                   .identity = session.identity(),
                   .age = clocks.accepted.Until(step.now),
                   .since_heard = clocks.heard.Until(step.now),
                   .since_data = clocks.data.Until(step.now),
                   .bytes_in = session.relay().state().bytes_in,
                   .bytes_out = session.relay().state().bytes_out,
                   .held = session.held()};
  if (connection.backend && !session.held()) {
    info.upstream = connection.pool().AddressOf(connection.backend);
  }
  if (clocks.round_trip.bits != 0) info.round_trip = clocks.round_trip.value();
  if (const auto [at, reason] = session.liveness().NextVerdict(step); at != kNever) {
    info.time_left = std::max(at - step.now, Duration::zero());
    info.deadline_reason = reason;
  }
  if (const auto& overrides = session.liveness().waits().overrides) info.overrides = *overrides;
  return info;
}

CommandResult Send(Step& step, Session& session, std::string_view body) {
  std::string frame;
  std::string_view cause = step.protocol.Message(step.framing, body, frame);
  if (!cause.empty()) return {Status::kRefused, std::string(cause)};
  SharedQueue frames;
  frames.Append(frame);
  const Relay::Sent sent = session.Send(step, frames, cause);
  if (sent == Relay::Sent::kDone) return {Status::kDone};
  return {sent == Relay::Sent::kBusy ? Status::kBusy : Status::kRefused, std::string(cause)};
}

}  // namespace

SessionInfo Describe(Connection& connection) {
  return DescribeAt(ConnectionDriver(connection).step(), connection);
}

void List(Worker& worker, const SessionQuery& query,
          std::function<void(std::vector<SessionInfo>)> done) {
  const auto found = std::make_shared<std::vector<SessionInfo>>();
  worker.Sweep(
      query.after,
      [query, found](Connection& connection) {
        if (Matches(query, connection)) found->push_back(Describe(connection));
        return found->size() <= query.limit;
      },
      [found, done = std::move(done)] { done(std::move(*found)); });
}

CommandResult Execute(Worker& worker, const SessionCommand& command) {
  Connection* connection = worker.table().Find(command.session);
  if (connection == nullptr || !connection->session.live()) return {};
  Session& session = connection->session;
  ConnectionDriver driver(*connection);
  Step& step = driver.step();
  CommandResult result{.status = Status::kDone};
  switch (command.kind) {
    case Kind::kShow:
      break;
    case Kind::kOverride:
      session.Override(step, command.timeouts);
      driver.KeepAliveIfUnwatched();
      break;
    case Kind::kClose:
      session.CloseAt(After(step.now, command.after), command.reason);
      break;
    case Kind::kTouch:
      session.Touch(step);
      break;
    case Kind::kSend:
      result = Send(step, session, command.body);
      break;
  }
  result.session = DescribeAt(step, *connection);
  driver.RunDeadline();
  return result;
}

void Count(Worker& worker, Filter filter, std::function<void(size_t)> done) {
  const auto count = std::make_shared<size_t>(0);
  worker.Sweep(
      0,
      [filter = std::move(filter), count](Connection& connection) {
        if (filter(connection)) ++*count;
        return true;
      },
      [count, done = std::move(done)] { done(*count); });
}

void CloseEvenly(Worker& worker, CloseOrder order, std::function<void()> done) {
  const auto visit = [order = std::move(order), seen = size_t{0},
                      chosen = size_t{0}](Connection& connection) mutable {
    if (!order.filter(connection)) return true;
    // Only shedding leaves out those that came after the count.
    const bool all = order.reason != CloseReason::kShed;
    if (!all && chosen * order.candidates >= ++seen * order.quota) return true;
    const auto place =
        static_cast<int64_t>(std::min(chosen++, std::max<size_t>(order.quota, 1) - 1));
    connection.session.CloseAt(order.first + order.spacing * place, order.reason);
    ConnectionDriver(connection).RunDeadline();
    return all || chosen < order.quota;
  };
  worker.Sweep(0, visit, std::move(done));
}

void AbandonAll(Worker& worker) {
  const auto abandon = [](Connection& connection) {
    ConnectionDriver driver(connection);
    connection.session.Abandon(driver.step(), {CloseReason::kShutdown});
    driver.Run();
    return true;
  };
  worker.Sweep(0, abandon, [] {});
}

}  // namespace idlegate::commands

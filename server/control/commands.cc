#include "server/control/commands.h"

#include "server/worker/pump.h"

namespace idlegate::commands {
namespace {

using Kind = SessionCommand::Kind;
using Status = CommandResult::Status;

bool Matches(const SessionQuery& query, const Connection& connection, const Acceptor& acceptor) {
  const Session& session = connection.session;
  if (!session.live()) return false;
  if (query.identity && session.identity.text() != *query.identity) return false;
  if (query.address &&
      (session.address.ip != query.address->ip ||
       (query.address->port != 0 && session.address.port != query.address->port))) {
    return false;
  }
  if (!query.listener || session.policy->config().name == *query.listener) return true;
  const ListenerConfig* latest = acceptor.LatestConfig(connection.listener());
  return latest != nullptr && latest->name == *query.listener;
}

SessionInfo DescribeWith(const Connection& connection, const Machine& machine) {
  const Session& session = connection.session;
  const auto since = [&](const Stamp& stamp) {
    return std::max(machine.now() - stamp.time(), Duration::zero());
  };
  SessionInfo info{.id = session.id,
                   .listener = session.policy->shared_config(),
                   .address = session.address,
                   .identity = session.identity,
                   .age = since(session.accepted),
                   .since_heard = since(session.heard),
                   .since_data = since(session.data),
                   .bytes_in = session.bytes_in,
                   .bytes_out = session.bytes_out};
  if (connection.backend != UpstreamPool::kNone) {
    info.upstream = connection.listener().pool->AddressOf(connection.backend);
  }
  if (session.round_trip.bits != 0) info.round_trip = session.round_trip.value();
  if (const liveness::Verdict verdict = machine.NextVerdict(); verdict.at != kNever) {
    info.time_left = std::max(verdict.at - machine.now(), Duration::zero());
    info.deadline_reason = verdict.reason;
  }
  if (session.extra && session.extra->overrides) info.overrides = *session.extra->overrides;
  return info;
}

}  // namespace

SessionInfo Describe(Context& context, Connection& connection) {
  return DescribeWith(connection, Pump(context, connection).machine());
}

void List(Worker& worker, const SessionQuery& query,
          std::function<void(std::vector<SessionInfo>)> done) {
  const auto found = std::make_shared<std::vector<SessionInfo>>();
  worker.Sweep(
      query.after,
      [&worker, query, found](Connection& connection) {
        if (Matches(query, connection, worker.acceptor())) {
          found->push_back(Describe(worker.context(), connection));
        }
        return found->size() <= query.limit;
      },
      [found, done = std::move(done)] { done(std::move(*found)); });
}

CommandResult Execute(Worker& worker, const SessionCommand& command) {
  Connection* connection = worker.context().table.Find(command.session);
  if (connection == nullptr || !connection->session.live()) return {};
  Pump pump(worker.context(), *connection);
  Machine& machine = pump.machine();
  CommandResult result{.status = Status::kDone};
  switch (command.kind) {
    case Kind::kShow:
      break;
    case Kind::kOverride:
      machine.Override(command.timeouts);
      pump.KeepAliveIfUnwatched();
      break;
    case Kind::kClose:
      machine.CloseAt(After(machine.now(), command.after), command.reason);
      break;
    case Kind::kTouch:
      machine.Touch();
      break;
    case Kind::kSend: {
      std::string_view cause;
      const Machine::Sent sent = machine.Send(command.body, cause);
      if (sent == Machine::Sent::kRefused) result.status = Status::kRefused;
      if (sent == Machine::Sent::kBusy) result.status = Status::kBusy;
      result.cause = cause;
      break;
    }
  }
  result.session = DescribeWith(*connection, machine);
  pump.RunDeadline();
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
  const auto visit = [&worker, order = std::move(order), seen = size_t{0},
                      chosen = size_t{0}](Connection& connection) mutable {
    if (!order.filter(connection)) return true;
    // A shutdown includes any that came after the count.
    const bool all = order.reason == CloseReason::kShutdown;
    if (!all && chosen * order.candidates >= ++seen * order.quota) return true;
    const auto place =
        static_cast<int64_t>(std::min(chosen++, std::max<size_t>(order.quota, 1) - 1));
    Pump pump(worker.context(), connection);
    pump.machine().CloseAt(order.first + order.spacing * place, order.reason);
    pump.RunDeadline();
    return all || chosen < order.quota;
  };
  worker.Sweep(0, visit, std::move(done));
}

void AbandonAll(Worker& worker) {
  const auto abandon = [&worker](Connection& connection) {
    Pump pump(worker.context(), connection);
    pump.machine().Close({CloseReason::kShutdown});
    pump.machine().Abandon();
    pump.Run();
    return true;
  };
  worker.Sweep(0, abandon, [] {});
}

}  // namespace idlegate::commands

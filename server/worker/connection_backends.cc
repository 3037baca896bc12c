#include "server/worker/connection_backends.h"

#include <spdlog/spdlog.h>

namespace idlegate {
namespace {

constexpr Duration kFreezeWatchRest = std::chrono::milliseconds(100);

}  // namespace

UpstreamProbe ConnectionBackends::ProbeDue(bool answers) {
  std::vector<TimePoint>& probe_after = connection_.binding->probe_after;
  const size_t place = size_t{connection_.backend.id} * 2 + (answers ? 1 : 0);
  if (probe_after.size() <= place) probe_after.resize(place + 1);
  if (worker_.loop->turn_started() < probe_after[place]) return UpstreamProbe::kNone;
  const TimePoint now = Now();
  const UpstreamProbe probe = pool().WithFreezeWatch(
      connection_.backend, [&](FreezeWatch& watch) { return watch.ProbeDue(answers, now); });
  if (probe == UpstreamProbe::kNone) probe_after[place] = now + kFreezeWatchRest;
  return probe;
}

void ConnectionBackends::Heard() {
  pool().WithFreezeWatch(connection_.backend,
                         [now = Now()](FreezeWatch& watch) { watch.Heard(now); });
}

void ConnectionBackends::WithdrawProbe(TimePoint asked) {
  pool().WithFreezeWatch(connection_.backend, [&](FreezeWatch& watch) { watch.Withdraw(asked); });
}

TimePoint ConnectionBackends::SilentSince(TimePoint asked, bool answers) {
  return pool().WithFreezeWatch(
      connection_.backend, [&](FreezeWatch& watch) { return watch.SilentSince(asked, answers); });
}

std::string ConnectionBackends::Describe() const {
  return connection_.binding->route.config->label() + ": upstream " + address().ToString();
}

void ConnectionBackends::Answered() {
  if (pool().Served(connection_.backend, Now())) spdlog::info("{} is up again", Describe());
}

void ConnectionBackends::Failed(std::string_view cause) {
  pool().Failed(connection_.backend, Now(), Health::Fault::kBadAnswer, cause);
  worker_.warnings.upstreams.Warn(
      Now(), [&] { return Describe() + " has failed: " + std::string(cause); });
}

Backends::Turn ConnectionBackends::TakeTurn() {
  const TimePoint now = Now();
  const TimePoint turn = pool().TakeRedialTurn(now, false);
  return turn == now ? Turn::kGranted : turn == kNever ? Turn::kNoBackend : Turn::kNotYet;
}

}  // namespace idlegate

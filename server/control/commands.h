// What the control loop can have a worker do to its sessions. All of it runs on the worker.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "server/control/session_directory.h"
#include "server/worker/worker.h"

namespace idlegate::commands {

[[nodiscard]] SessionInfo Describe(Connection& connection);
// Gives up to `limit + 1` sessions, so that the caller can tell whether there are more.
void List(Worker& worker, const SessionQuery& query,
          std::function<void(std::vector<SessionInfo>)> done);
CommandResult Execute(Worker& worker, const SessionCommand& command);

using Filter = std::function<bool(const Connection&)>;

void Count(Worker& worker, Filter filter, std::function<void(size_t)> done);

// Of `candidates` connections that pass the filter, `quota` close, `spacing` apart from `first` on.
struct CloseOrder {
  Filter filter;
  size_t candidates = 0;
  size_t quota = 0;
  TimePoint first;
  Duration spacing{};
  CloseReason reason = CloseReason::kShutdown;
};
void CloseEvenly(Worker& worker, CloseOrder order, std::function<void()> done);

// Closes and frees every connection, whatever it still holds.
void AbandonAll(Worker& worker);

}  // namespace idlegate::commands

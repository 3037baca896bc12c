// At `max_buffered`, lets one client at a time finish its message past the cap. Without that,
// unfinished messages would fill the cap and wait for each other for ever.
#pragma once

#include <cstdint>
#include <optional>

#include "server/worker/context.h"

namespace idlegate {

// One for each worker. The workers take turns by ticket, and each worker's clients in order.
class Overdraft {
 public:
  explicit Overdraft(Context& context) : context_(context) {}

  // Only the cap keeps this connection from going on with its message.
  static bool Wanted(const Connection& connection);

  // Once a turn, and every few milliseconds while busy().
  void Attend();
  [[nodiscard]] bool busy() const { return ticket_ || !context_.awaiting_overdraft.empty(); }

 private:
  // Whether the connection that has the overdraft is to keep it.
  bool Keeps();
  bool GrantToNext();

  Context& context_;
  std::optional<uint64_t> ticket_;
  ConnectionRef owner_;
  TimePoint looked_at_;
  Duration used_{};
  size_t most_held_ = 0;
};

}  // namespace idlegate

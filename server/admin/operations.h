// What the admin API asks of the process as a whole.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/timeouts.h"

namespace idlegate {

// A count that only rises, such as {"log_lines_dropped_total", "Log lines lost...", 3}.
struct ProcessCounter {
  std::string_view name;  // Without the prefix `idlegate_`.
  std::string_view help;
  uint64_t value = 0;
};

// Called on the control loop, which is also where `done` runs, at once or later.
class Operations {
 public:
  // No faults: the new settings are in force. Otherwise the old ones stay.
  virtual void Reload(std::function<void(std::vector<std::string> faults)> done) = 0;
  // Fails readiness, stops accepting and closes evenly. The process stays up. Without `over` it
  // takes the `drain` setting. Returns at once, with the span that it chose.
  virtual Duration Drain(std::optional<Duration> over) = 0;
  // Why new clients should go elsewhere, or nothing.
  [[nodiscard]] virtual std::string_view Unreadiness() const = 0;
  [[nodiscard]] bool ready() const { return Unreadiness().empty(); }
  [[nodiscard]] virtual std::vector<ProcessCounter> Counters() const = 0;

 protected:
  ~Operations() = default;
};

}  // namespace idlegate

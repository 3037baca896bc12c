#include "server/net/log_limiter.h"

#include <spdlog/spdlog.h>

namespace idlegate {

void LogLimiter::Write(TimePoint now, const std::string& line) {
  if (held_back_ == 0) {
    spdlog::warn("{}", line);
  } else {
    spdlog::warn("{} (and {} more like it)", line, held_back_);
  }
  held_back_ = 0;
  quiet_until_ = now + std::chrono::seconds(1);
}

}  // namespace idlegate

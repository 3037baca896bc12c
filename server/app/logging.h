// Sends spdlog's lines to stderr, as text or JSON, without ever waiting for the reader.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "config/config.h"

namespace idlegate {

// One line, with its ending. Nothing in `message` can start another line or steer a terminal.
std::string FormatLogLine(std::chrono::system_clock::time_point time, std::string_view level,
                          std::string_view message, bool json);

// Replaces the default logger. Make it before any thread that logs.
class Logging {
 public:
  explicit Logging(const LogConfig& config);
  // Gives the last lines a moment to go out.
  ~Logging();

  void Configure(const LogConfig& config);
  [[nodiscard]] uint64_t dropped_lines() const;

 private:
  class Sink;

  std::shared_ptr<Sink> sink_;
};

}  // namespace idlegate

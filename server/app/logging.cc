#include "server/app/logging.h"

#include <fmt/chrono.h>
#include <spdlog/sinks/sink.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <ctime>
#include <iterator>

#include "server/events/json_writer.h"
#include "server/events/line_writer.h"
#include "server/protocol/utf8.h"

namespace idlegate {
namespace {

constexpr size_t kLogQueueBytes = size_t{1} << 20;
constexpr auto kLastLinesWait = std::chrono::milliseconds(100);

// In the order of LogLevel.
constexpr std::array kSpdlogLevels{spdlog::level::trace, spdlog::level::debug, spdlog::level::info,
                                   spdlog::level::warn,  spdlog::level::err,   spdlog::level::off};
// In the order of spdlog's levels, and spelt as in the configuration.
constexpr std::array kLevelNames{"trace", "debug", "info", "warn", "error", "error", "off"};

void AppendPrintable(std::string_view text, std::string& out) {
  while (!text.empty()) {
    const std::string_view character = FirstCharacter(text);
    const size_t size = std::max<size_t>(character.size(), 1);
    if (character.empty() || IsControlCharacter(character)) {
      fmt::format_to(std::back_inserter(out), "\\x{:02x}", static_cast<uint8_t>(text[size - 1]));
    } else {
      out += character;
    }
    text.remove_prefix(size);
  }
}

}  // namespace

std::string FormatLogLine(std::chrono::system_clock::time_point time, std::string_view level,
                          std::string_view message, bool json) {
  const auto millis = std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch());
  const std::string stamp =
      fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:03}Z", fmt::gmtime(std::time_t{millis.count() / 1000}),
                  millis.count() % 1000);
  std::string line;
  if (json) {
    JsonWriter(line)
        .Object()
        .Text("time", stamp)
        .Text("level", level)
        .Field("message", message)
        .End();
  } else {
    line = fmt::format("{} {} ", stamp, level);
    AppendPrintable(message, line);
  }
  line += '\n';
  return line;
}

class Logging::Sink final : public spdlog::sinks::sink {
 public:
  void log(const spdlog::details::log_msg& message) override {
    writer.Write(FormatLogLine(message.time, kLevelNames[message.level],
                               {message.payload.data(), message.payload.size()}, json));
  }
  void flush() override {}
  void set_pattern(const std::string&) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter>) override {}

  LineWriter writer{STDERR_FILENO, kLogQueueBytes};
  std::atomic<bool> json = false;
};

Logging::Logging(const LogConfig& config) : sink_(std::make_shared<Sink>()) {
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("idlegate", sink_));
  Configure(config);
}

Logging::~Logging() { sink_->writer.WaitUntilEmpty(kLastLinesWait); }

void Logging::Configure(const LogConfig& config) {
  sink_->json = config.json;
  spdlog::set_level(kSpdlogLevels[static_cast<size_t>(config.level)]);
}

uint64_t Logging::dropped_lines() const { return sink_->writer.stats().dropped; }

}  // namespace idlegate

#include "server/app/logging.h"

#include <fmt/chrono.h>
#include <spdlog/sinks/sink.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <ctime>
#include <iterator>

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

// The length of the character that `text` starts with, or 0 if that is not UTF-8.
size_t CharacterSize(std::string_view text) {
  Utf8State state = Utf8State::kWhole;
  for (size_t i = 0; i < text.size() && state != Utf8State::kInvalid; ++i) {
    state = ScanUtf8(state, text.substr(i, 1));
    if (state == Utf8State::kWhole) return i + 1;
  }
  return 0;
}

bool IsControl(std::string_view character) {
  const auto last = static_cast<uint8_t>(character.back());
  return character.front() == '\xc2' ? last < 0xa0 : last < 0x20 || last == 0x7f;
}

void AppendEscaped(std::string_view text, bool json, std::string& out) {
  while (!text.empty()) {
    const size_t size = CharacterSize(text);
    const std::string_view character = text.substr(0, std::max<size_t>(size, 1));
    text.remove_prefix(character.size());
    if (size == 0 && json) {
      out += "\\ufffd";
    } else if (size == 0 || IsControl(character)) {
      fmt::format_to(std::back_inserter(out), fmt::runtime(json ? "\\u{:04x}" : "\\x{:02x}"),
                     static_cast<uint8_t>(character.back()));
    } else {
      if (json && (character == "\"" || character == "\\")) out += '\\';
      out += character;
    }
  }
}

}  // namespace

std::string FormatLogLine(std::chrono::system_clock::time_point time, std::string_view level,
                          std::string_view message, bool json) {
  const auto millis = std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch());
  const std::string stamp =
      fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:03}Z", fmt::gmtime(std::time_t{millis.count() / 1000}),
                  millis.count() % 1000);
  std::string line = json ? fmt::format(R"({{"time":"{}","level":"{}","message":")", stamp, level)
                          : fmt::format("{} {} ", stamp, level);
  AppendEscaped(message, json, line);
  line += json ? "\"}\n" : "\n";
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

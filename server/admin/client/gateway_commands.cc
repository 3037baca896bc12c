// The commands that concern the gateway as a whole.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <thread>
#include <utility>

#include "server/admin/client/api.h"
#include "server/admin/client/commands.h"
#include "server/admin/client/terminal.h"

namespace idlegate::client {
namespace {

constexpr std::chrono::milliseconds kPollInterval{200};

std::string EventLine(const Json& event) {
  const std::string type = event.at("type");
  if (type == "gap") {
    return fmt::format("gap: events {} to {} were lost", event.at("from").dump(),
                       event.at("to").dump());
  }
  std::string line = fmt::format("{}  {:7}", event.value("time", ""), type);
  if (type == "start") return line + "  " + event.value("node", "");
  for (const std::string key :
       {"session", "listener", "address", "identity", "reason", "from", "to", "text", "base64"}) {
    if (!event.contains(key) || !event[key].is_string()) continue;
    line += "  " + (key == "listener" ? ListenerOf(event) : event[key].get<std::string>());
  }
  return line;
}

// Prints the events of one stream after another, and knows where the next must resume.
class EventPrinter {
 public:
  EventPrinter(const Common& common, const EventsOptions& options)
      : json_(common.json), wanted_(options.count.value_or(SIZE_MAX)), position_(options.after) {}

  void PrintUndelivered(Api& api) {
    plain_lines_ = true;
    api.Follow("/events/undelivered", [this](std::string_view piece) { return Take(piece); });
  }

  void Run(Api& api) {
    // A stream ends at a takeover, and the new process carries on from the same id.
    while (wanted_ > 0) {
      line_.clear();
      api.Follow(WithParameter("/events", "after", position_),
                 [this](std::string_view piece) { return Take(piece); });
      if (wanted_ > 0) std::this_thread::sleep_for(kPollInterval);
    }
  }

 private:
  bool Take(std::string_view piece) {
    for (size_t end = 0; wanted_ > 0 && (end = piece.find('\n')) != piece.npos;) {
      line_ += piece.substr(0, end);
      piece.remove_prefix(end + 1);
      TakeLine();
      line_.clear();
    }
    line_ += piece;
    return wanted_ > 0;
  }

  void TakeLine() {
    constexpr std::string_view kId = "id: ";
    constexpr std::string_view kData = "data: ";
    // An id counts only once its data has come too.
    if (line_.starts_with(kId)) id_ = line_.substr(kId.size());
    if (line_.empty()) position_ = id_;
    if (!plain_lines_ && !line_.starts_with(kData)) return;
    const Json event = Json::parse(std::string_view(line_).substr(plain_lines_ ? 0 : kData.size()));
    Print(json_ ? JsonText(event) : Harmless(EventLine(event)));
    position_ = id_;
    --wanted_;
  }

  bool json_;
  bool plain_lines_ = false;
  size_t wanted_;
  std::string position_;
  std::string id_;
  std::string line_;
};

int64_t SumOf(const std::string& metrics, const std::string& sample_start) {
  int64_t sum = 0;
  for (size_t at = 0; (at = metrics.find('\n' + sample_start, at)) != std::string::npos;) {
    at = metrics.find('\n', at + 1);
    sum += std::strtoll(&metrics[metrics.rfind(' ', at)], nullptr, 10);
  }
  return sum;
}

// How many sessions are left, or nothing once the drain is done.
using Remaining = std::function<std::optional<int64_t>()>;

std::optional<int64_t> LeftInGateway(Api& api) {
  const std::string metrics = api.GetText("/metrics");
  if (SumOf(metrics, "idlegate_connections ") == 0) return std::nullopt;
  if (SumOf(metrics, "idlegate_ready ") != 0) {
    throw std::runtime_error("the gateway is no longer draining: it has been restarted");
  }
  return SumOf(metrics, "idlegate_sessions{");
}

std::optional<int64_t> LeftOnUpstream(Api& api, const std::string& address) {
  int64_t left = 0;
  const Json answer = api.Call("GET", "/upstreams");
  for (const Json& each : answer.at("upstreams")) {
    if (each.at("upstream") != address && each.at("address") != address) continue;
    if (each.at("state") == "up" || each.at("state") == "down") {
      throw std::runtime_error(address + " is no longer draining: it has been resumed");
    }
    left += each.at("sessions").get<int64_t>();
  }
  return left != 0 ? std::optional(left) : std::nullopt;
}

// On a terminal one line is redrawn. A log gets a line for each tenth.
void WaitUntilDrained(int64_t total, const Remaining& remaining) {
  const bool terminal = isatty(STDERR_FILENO) != 0;
  for (int64_t logged_tenth = -1;; std::this_thread::sleep_for(kPollInterval)) {
    const std::optional<int64_t> count = remaining();
    const int64_t left = std::min(count.value_or(0), total);
    const int64_t tenth = (total - left) * 10 / std::max<int64_t>(total, 1);
    if (terminal) {
      fmt::print(stderr, "\r{}\x1b[K{}", ProgressLine(left, total), count ? "" : "\n");
    } else if (std::exchange(logged_tenth, tenth) != tenth) {
      fmt::print(stderr, "{}\n", ProgressLine(left, total));
    }
    if (!count) return;
  }
}

std::string UpstreamTable(const Json& upstreams) {
  std::vector<std::vector<std::string>> rows{
      {"LISTENER", "UPSTREAM", "ADDRESS", "STATE", "SESSIONS", "SINCE", "CAUSE"}};
  for (const Json& each : upstreams) {
    rows.push_back({ListenerOf(each), each.at("upstream"), each.at("address"), each.at("state"),
                    each.at("sessions").dump(), each.at("since"),
                    each.at("cause").is_null() ? "-" : each.at("cause")});
  }
  return Table(rows);
}

std::string BodyWith(const std::string& over, Json fields = Json::object()) {
  if (!over.empty()) fields["over"] = over;
  return JsonText(fields);
}

std::string ClosingSummary(std::string_view verb, const Json& answer) {
  return fmt::format("{} {} over {}", verb, SessionCount(answer.at("sessions")),
                     answer.value("over", ""));
}

}  // namespace

int Events(const Common& common, const EventsOptions& options) {
  return RunCommand(common, [&](Api& api) {
    EventPrinter printer(common, options);
    options.undelivered ? printer.PrintUndelivered(api) : printer.Run(api);
  });
}

int Reload(const Common& common) {
  return RunCommand(common,
                    [&](Api& api) { Report(common, api.Call("POST", "/reload"), "reloaded"); });
}

int Drain(const Common& common, const DrainOptions& options) {
  return RunCommand(common, [&](Api& api) {
    const std::string& upstream = options.upstream;
    const std::string path = upstream.empty() ? "" : "/upstreams/" + UrlEncode(upstream);
    const Json answer = api.Call("POST", path + "/drain", BodyWith(options.over));
    if (options.no_wait) return Report(common, answer, ClosingSummary("draining", answer));
    WaitUntilDrained(answer.at("sessions"), [&] {
      return upstream.empty() ? LeftInGateway(api) : LeftOnUpstream(api, upstream);
    });
    Report(common, answer, "drained " + SessionCount(answer.at("sessions")));
  });
}

int Upstreams(const Common& common) {
  return RunCommand(common, [&](Api& api) {
    const Json answer = api.Call("GET", "/upstreams");
    Print(common.json ? JsonText(answer) : UpstreamTable(answer.at("upstreams")));
  });
}

int Resume(const Common& common, const std::string& upstream) {
  return RunCommand(common, [&](Api& api) {
    Report(common, api.Call("POST", "/upstreams/" + UrlEncode(upstream) + "/resume"),
           "resumed " + upstream);
  });
}

int Shed(const Common& common, const ShedOptions& options) {
  return RunCommand(common, [&](Api& api) {
    const Json answer =
        api.Call("POST", "/shed", BodyWith(options.over, {{"percent", options.percent}}));
    Report(common, answer, ClosingSummary("shedding", answer));
  });
}

int Health(const Common& common, const HealthOptions& options) {
  return RunCommand(common, [&](Api& api) {
    const Json answer = api.Call("GET", options.ready ? "/readyz" : "/healthz");
    Report(common, answer, answer.value("status", ""));
  });
}

}  // namespace idlegate::client

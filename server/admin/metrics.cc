#include "server/admin/metrics.h"

#include <fmt/format.h>

#include <iterator>
#include <span>

namespace idlegate::admin {
namespace {

std::string Label(std::string_view name, std::string_view value) {
  std::string text = fmt::format("{}=\"", name);
  for (const char c : value) {
    if (c == '\\' || c == '"' || c == '\n') text += '\\';
    text += c == '\n' ? 'n' : c;
  }
  return text + '"';
}

std::string WithLabel(const std::string& labels, std::string_view name, std::string_view value) {
  return labels + (labels.empty() ? "" : ",") + Label(name, value);
}

std::string LabelsOf(const WorkerPoolStats::Listener& listener) {
  const std::string labels = Label("listener", listener.name);
  return listener.route.empty() ? labels : WithLabel(labels, "route", listener.route);
}

int64_t CountOf(const Counter& counter) { return counter.value(); }
int64_t CountOf(uint64_t count) { return static_cast<int64_t>(count); }

double SecondsOf(int64_t micros) { return static_cast<double>(micros) / 1e6; }

class Exposition {
 public:
  // Starts a family. The ending of its name tells its type, as Prometheus's convention has it.
  Exposition& Family(std::string_view name, std::string_view help) {
    const char* type = "gauge";
    if (name.ends_with("_total")) type = "counter";
    if (name.ends_with("_seconds")) type = "histogram";
    return Family(name, help, type);
  }

  Exposition& Family(std::string_view name, std::string_view help, std::string_view type) {
    name_ = name;
    fmt::format_to(std::back_inserter(text_), "# HELP idlegate_{0} {1}\n# TYPE idlegate_{0} {2}\n",
                   name, help, type);
    return *this;
  }

  void Add(const auto& count, const std::string& labels = "") { Line("", labels, CountOf(count)); }

  void Add(const Histogram& histogram, const std::string& labels = "") {
    int64_t count = 0;
    for (size_t i = 0; i < histogram.buckets.size(); ++i) {
      const auto& bounds = Histogram::kBoundsMicros;
      const std::string bound = i < bounds.size() ? fmt::to_string(SecondsOf(bounds[i])) : "+Inf";
      count += histogram.buckets[i].value();
      Line("_bucket", WithLabel(labels, "le", bound), count);
    }
    Line("_sum", labels, SecondsOf(histogram.sum_micros.value()));
    Line("_count", labels, count);
  }

  // Zeros too: a counter that first appears at 1 has no rate.
  void AddEach(const auto& counts, std::string_view label, std::span<const std::string_view> names,
               const std::string& labels = "") {
    for (size_t i = 0; i < names.size(); ++i) Add(counts[i], WithLabel(labels, label, names[i]));
  }

  [[nodiscard]] std::string text() const { return fmt::to_string(text_); }

 private:
  void Line(std::string_view suffix, std::string_view labels, auto value) {
    fmt::format_to(std::back_inserter(text_), "idlegate_{}{}{}{}{} {}\n", name_, suffix,
                   labels.empty() ? "" : "{", labels, labels.empty() ? "" : "}", value);
  }

  fmt::memory_buffer text_;
  std::string_view name_;
};

void AddListeners(Exposition& out, const std::vector<WorkerPoolStats::Listener>& listeners) {
  using Stats = ListenerStats;
  const auto plain = [&](const char* name, const char* help, auto field) {
    out.Family(name, help);
    for (const auto& each : listeners) out.Add(each.stats.*field, LabelsOf(each));
  };
  const auto split = [&](const char* name, const char* help, auto field, const char* label,
                         const auto& values) {
    out.Family(name, help);
    for (const auto& each : listeners) {
      out.AddEach(each.stats.*field, label, values, LabelsOf(each));
    }
  };
  const auto two_way = [&](const char* name, const char* help, auto from_client, auto to_client) {
    out.Family(name, help);
    for (const auto& each : listeners) {
      const std::string listener = LabelsOf(each);
      out.Add(each.stats.*from_client, WithLabel(listener, "direction", "in"));
      out.Add(each.stats.*to_client, WithLabel(listener, "direction", "out"));
    }
  };

  plain("sessions", "Open sessions.", &Stats::sessions);
  plain("held_sessions", "Open sessions that wait for another upstream.", &Stats::held);
  split("reconnects_total", "Sessions that went on with another upstream connection.",
        &Stats::reconnects, "clean", std::to_array<std::string_view>({"false", "true"}));
  plain("accepted_total", "Connections accepted.", &Stats::accepted);
  plain("probes_total", "Connections that left before they became sessions.", &Stats::probes);
  plain("http_requests_total", "Plain HTTP requests relayed.", &Stats::requests);
  split("closes_total", "Sessions closed.", &Stats::closes, "reason", kCloseReasonNames);
  split("failed_handshakes_total", "Connections closed during their handshake.",
        &Stats::failed_handshakes, "reason", kCloseReasonNames);
  split("refusals_total", "Connections turned away.", &Stats::refusals, "cause", kRefusalNames);
  two_way("bytes_total", "Bytes from and to clients.", &Stats::bytes_in, &Stats::bytes_out);
  two_way("heartbeats_total", "Heartbeats from and to clients.", &Stats::heartbeats_in,
          &Stats::heartbeats_out);
  plain("heartbeats_dropped_total", "Answers to pings that found too many waiting already.",
        &Stats::heartbeats_dropped);
  plain("read_pauses_total", "Times that reading stopped for back-pressure.", &Stats::pauses);
  plain("heartbeat_round_trip_seconds", "From the gateway's ping to the client's pong.",
        &Stats::round_trip);
  plain("reap_lateness_seconds", "From a deadline to the close that it caused.",
        &Stats::reap_lateness);
}

// An upstream as it is configured, with all its addresses.
struct UpstreamSum {
  int64_t up = 0;
  int64_t draining = 0;
  int64_t connections = 0;
  int64_t connect_failures = 0;
};

void AddUpstreams(Exposition& out, const std::vector<WorkerPoolStats::Listener>& listeners) {
  std::map<std::string, UpstreamSum> sums;
  for (const auto& listener : listeners) {
    for (const UpstreamStatus& each : listener.upstreams) {
      UpstreamSum& sum = sums[WithLabel(LabelsOf(listener), "upstream", each.upstream)];
      if (each.cause.empty()) sum.up = 1;
      if (each.state == UpstreamState::kDraining) sum.draining = 1;
      sum.connections += each.connections;
      sum.connect_failures = std::max(sum.connect_failures, each.connect_failures);
    }
  }
  const auto add = [&](const char* name, const char* help, auto field) {
    out.Family(name, help);
    for (const auto& [labels, sum] : sums) out.Add(sum.*field, labels);
  };
  add("upstream_up", "Whether an upstream is resolved and not set aside.", &UpstreamSum::up);
  add("upstream_draining", "Whether an upstream is drained.", &UpstreamSum::draining);
  add("upstream_connections", "Connections to an upstream.", &UpstreamSum::connections);
  add("upstream_connect_failures_total", "Failed attempts to reach an upstream or have its answer.",
      &UpstreamSum::connect_failures);
}

void AddExpiries(Exposition& out, const std::vector<WorkerPoolStats::Listener>& listeners) {
  out.Family("certificate_expiry_seconds", "Time until a TLS file in use expires.", "gauge");
  const std::time_t now = std::time(nullptr);
  for (const auto& listener : listeners) {
    for (const auto& [use, expiry] : listener.expiries) {
      out.Add(expiry.at - now,
              fmt::format("{},{},{},{}", LabelsOf(listener), Label("use", use),
                          Label("kind", expiry.kind_name()), Label("file", expiry.file)));
    }
  }
}

void AddWorkers(Exposition& out, const WorkerPoolStats& pool) {
  out.Family("workers", "Worker threads.").Add(pool.workers);
  out.Family("connections", "Client connections, also those in a handshake or closing.")
      .Add(pool.connections);
  out.Family("descriptor_capacity", "Descriptors that clients and upstreams may use.")
      .Add(pool.descriptor_capacity);
  out.Family("buffered_bytes", "Bytes that wait for a slow reader.").Add(pool.buffered_bytes);
  out.Family("loop_lag_seconds", "How long a worker's turn kept new work waiting.")
      .Add(pool.loop_lag);
}

void AddEvents(Exposition& out, const EventStats& events) {
  out.Family("events_total", "Events published.")
      .AddEach(events.events, "type", kEnumNames<EventType>);
  out.Family("events_waiting", "Events on their way from the workers.").Add(events.inbox_events);
  out.Family("history_events", "Events kept for replay.").Add(events.history_events);
  out.Family("history_bytes", "Size of the events kept for replay.").Add(events.history_bytes);
  out.Family("event_log_bytes", "Size of all events in the log.").Add(events.log_bytes);
  out.Family("identities_online", "Identities online on this node.").Add(events.identities);
  out.Family("messages_paused", "Whether the event log is full, or cannot be written.")
      .Add(events.messages_full);
  out.Family("auth_total", "Calls of the auth hook.")
      .AddEach(events.auth, "outcome", kAuthOutcomeNames);
  out.Family("auth_pending", "Clients that wait for the auth hook.").Add(events.auth_pending);

  const auto add = [&](const char* name, const char* help, auto field) {
    out.Family(name, help);
    for (const SinkStats& sink : events.sinks) out.Add(sink.*field, Label("sink", sink.name));
  };
  add("sink_up", "Whether a sink's last delivery worked.", &SinkStats::up);
  add("sink_queued_events", "Events that wait for a sink.", &SinkStats::queued_events);
  add("sink_queued_bytes", "Size of the events that wait for a sink.", &SinkStats::queued_bytes);
  add("sink_delivered_total", "Events that a sink took.", &SinkStats::delivered);
  add("sink_dropped_total", "Events that a sink lost.", &SinkStats::dropped);
  add("sink_set_aside_total", "Events that a sink kept refusing.", &SinkStats::set_aside);
  add("sink_failures_total", "Failed deliveries to a sink.", &SinkStats::failures);
}

void AddAdmin(Exposition& out, const Readings& readings) {
  const HttpStats& http = readings.http;
  out.Family("admin_connections", "Connections to the admin API.").Add(http.connections);
  out.Family("admin_responses_total", "Answers of the admin API.")
      .AddEach(http.answers, "status", kStatusClassNames);
  out.Family("admin_timeouts_total", "Admin requests that ran out of time.").Add(http.timed_out);
  out.Family("admin_overflows_total", "Admin connections closed because there were too many.")
      .Add(http.crowded_out);
  out.Family("admin_event_streams", "Readers of the event stream.").Add(readings.event_streams);
  out.Family("admin_event_gaps_total", "Gaps sent to readers of the event stream.")
      .Add(readings.event_stream_gaps);
}

}  // namespace

std::string MetricsText(const Readings& readings) {
  Exposition out;
  out.Family("info", "Always 1; its labels name this gateway.")
      .Add(1, fmt::format("{},{},{}", Label("version", IDLEGATE_VERSION),
                          Label("node", readings.node), Label("boot", readings.boot)));
  out.Family("ready", "Whether the gateway wants new clients.").Add(readings.ready);
  AddListeners(out, readings.workers.listeners);
  AddUpstreams(out, readings.workers.listeners);
  AddExpiries(out, readings.workers.listeners);
  AddWorkers(out, readings.workers);
  AddEvents(out, readings.events);
  AddAdmin(out, readings);
  for (const auto& counter : readings.process)
    out.Family(counter.name, counter.help).Add(counter.value);
  return out.text();
}

}  // namespace idlegate::admin

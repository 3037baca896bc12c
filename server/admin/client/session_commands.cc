// The commands that list sessions or act on them.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "server/admin/client/api.h"
#include "server/admin/client/commands.h"
#include "server/admin/client/terminal.h"
#include "server/events/json_writer.h"

namespace idlegate::client {
namespace {

using Row = std::vector<std::string>;

constexpr size_t kPageSize = 1000;
constexpr size_t kMaxMessage = size_t{1} << 20;

std::string TextOrDash(const Json& value) {
  return value.is_null() ? "-" : value.get<std::string>();
}

std::string RoundTripOf(const Json& session) {
  const Json& time = session.at("round_trip_ms");
  return time.is_null() ? "-" : fmt::format("{:.2f}ms", time.get<double>());
}

std::string DeadlineOf(const Json& session) {
  const Json& deadline = session.at("deadline");
  if (deadline.is_null()) return "-";
  return ShortSpan(deadline.at("in_ms")) + " " + TextOrDash(deadline.at("reason"));
}

Row RowOf(const Json& session) {
  return {session.at("id"),
          ListenerOf(session),
          session.at("address"),
          ShortSpan(session.at("age_ms")),
          ShortSpan(session.at("since_heard_ms")),
          ShortSize(session.at("bytes_in")),
          ShortSize(session.at("bytes_out")),
          RoundTripOf(session),
          DeadlineOf(session),
          TextOrDash(session.at("identity"))};
}

void ShowOne(Api& api, const Common& common, const std::string& id) {
  const Json session = api.Call("GET", "/sessions/" + UrlEncode(id));
  if (common.json) return Print(JsonText(session));
  std::vector<Row> rows{{"id", TextOrDash(session.at("id"))}, {"listener", ListenerOf(session)}};
  for (const char* key : {"address", "identity", "upstream"}) {
    rows.push_back({key, TextOrDash(session.at(key))});
  }
  rows.insert(rows.end(), {{"age", ShortSpan(session.at("age_ms"))},
                           {"last heard", ShortSpan(session.at("since_heard_ms")) + " ago"},
                           {"last data", ShortSpan(session.at("since_data_ms")) + " ago"},
                           {"bytes in", session.at("bytes_in").dump()},
                           {"bytes out", session.at("bytes_out").dump()},
                           {"round trip", RoundTripOf(session)},
                           {"time left", DeadlineOf(session)}});
  for (const auto& timeout : session.at("overrides").items()) {
    rows.push_back({"timeouts." + timeout.key(), TextOrDash(timeout.value())});
  }
  Print(Table(rows));
}

// Returns the cursor of what the limit left out, or null.
Json ForEachSession(Api& api, const SessionsOptions& options,
                    const std::function<void(const Json&)>& visit) {
  std::string filtered = WithParameter("/sessions", "listener", options.listener);
  filtered = WithParameter(filtered, "identity", options.identity);
  filtered = WithParameter(filtered, "address", options.address);
  size_t wanted = options.limit.value_or(SIZE_MAX);
  for (std::string after;;) {
    const std::string path =
        WithParameter(filtered, "limit", std::to_string(std::min(wanted, kPageSize)));
    const Json page = api.Call("GET", WithParameter(path, "after", after));
    for (const Json& session : page.at("sessions")) visit(session);
    wanted -= page.at("sessions").size();
    if (wanted == 0 || page.at("next").is_null()) return page.at("next");
    after = page.at("next");
  }
}

void ShowMany(Api& api, const Common& common, const SessionsOptions& options) {
  if (common.json) {
    std::string list;
    const Json next = ForEachSession(api, options, [&](const Json& session) {
      list.append(list.empty() ? "" : ",").append(JsonText(session));
    });
    return Print(fmt::format(R"({{"sessions":[{}],"next":{}}})", list, JsonText(next)));
  }
  std::vector<Row> rows{
      {"ID", "LISTENER", "ADDRESS", "AGE", "SILENT", "IN", "OUT", "RTT", "TIME LEFT", "IDENTITY"}};
  ForEachSession(api, options, [&](const Json& session) { rows.push_back(RowOf(session)); });
  Print(Table(rows));
}

std::string PathOf(const std::string& session, const std::string& identity) {
  if (session.empty() == identity.empty()) {
    throw std::runtime_error("give either a session's id or --identity NAME");
  }
  return session.empty() ? "/presence/" + UrlEncode(identity) : "/sessions/" + UrlEncode(session);
}

std::string WhoAnswered(const Json& answer, const std::string& identity) {
  if (identity.empty()) return answer.at("id");
  return fmt::format("{} of {}", SessionCount(answer.at("sessions")), identity);
}

std::string ReadMessage() {
  std::string message(kMaxMessage + 1, '\0');
  message.resize(std::fread(message.data(), 1, message.size(), stdin));
  if (std::ferror(stdin) != 0) throw std::runtime_error("cannot read the standard input");
  if (message.size() > kMaxMessage) throw std::runtime_error("the message is larger than 1 MiB");
  return message;
}

// Fails unless some session took the message and every node answered.
void SendToMany(Api& api, const Common& common, std::string_view key, const std::string& name,
                const std::string& message) {
  std::string body;
  JsonWriter(body).Object().Key("to").Object().Field(key, name).End().Payload(message).End();
  const Json answer = api.Call("POST", "/send", body);
  std::string summary = "sent to " + SessionCount(answer.at("sessions"));
  if (const size_t behind = answer.at("behind"); behind != 0) {
    summary += fmt::format("; {} too far behind", behind);
  }
  if (const size_t refused = answer.at("refused"); refused != 0) {
    summary += fmt::format("; {} refused: {}", refused, TextOrDash(answer.at("cause")));
  }
  Report(common, answer, summary);
  std::string missed;
  for (const Json& place : answer.at("unreached")) {
    missed += missed.empty() ? "" : "; ";
    if (!place.at("node").is_null()) missed += TextOrDash(place.at("node")) + ": ";
    missed += TextOrDash(place.at("cause"));
  }
  if (!missed.empty()) throw std::runtime_error("some sessions may have been missed: " + missed);
  if (answer.at("sessions") == 0) throw std::runtime_error("no session took the message");
}

}  // namespace

int Sessions(const Common& common, const SessionsOptions& options) {
  return RunCommand(common, [&](Api& api) {
    if (options.session.empty()) return ShowMany(api, common, options);
    if (options.limit || !(options.listener + options.identity + options.address).empty()) {
      throw std::runtime_error("give either a session's id or filters");
    }
    ShowOne(api, common, options.session);
  });
}

int Kick(const Common& common, const KickOptions& options) {
  return RunCommand(common, [&](Api& api) {
    const std::string path = PathOf(options.session, options.identity);
    if (!options.after.empty() && options.session.empty()) {
      throw std::runtime_error("--after needs a session's id");
    }
    const Json answer = api.Call("DELETE", WithParameter(path, "after", options.after));
    const std::string who = WhoAnswered(answer, options.identity);
    Report(common, answer,
           options.after.empty() ? "kicked " + who : who + " will be kicked in " + options.after);
  });
}

int Send(const Common& common, const SendOptions& options) {
  Common sender = common;
  sender.sends = true;
  return RunCommand(sender, [&](Api& api) {
    const std::array empty{options.session.empty(), options.identity.empty(),
                           options.prefix.empty(), options.listener.empty()};
    if (std::ranges::count(empty, false) != 1) {
      throw std::runtime_error(
          "give either a session's id, --identity NAME, --prefix TEXT or --listener NAME");
    }
    const std::string message = options.message ? *options.message : ReadMessage();
    if (!options.prefix.empty()) return SendToMany(api, common, "prefix", options.prefix, message);
    if (!options.listener.empty()) {
      return SendToMany(api, common, "listener", options.listener, message);
    }
    const std::string path = PathOf(options.session, options.identity) + "/send";
    const Json answer = api.Call("POST", path, message);
    Report(common, answer, "sent to " + WhoAnswered(answer, options.identity));
  });
}

}  // namespace idlegate::client

// The commands that are clients of the admin API. Each prints its outcome and returns an exit code.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace idlegate::client {

// What every command takes. An empty string is an option that was not given.
struct Common {
  std::string config;  // -c, --config FILE
  std::string admin;   // --admin HOST:PORT, or a URL
  std::string token;   // --token TOKEN
  bool json = false;   // --json
  bool sends = false;  // The file's `send_token` will do.
};

struct SessionsOptions {
  std::string session;          // [SESSION]: show this one in full
  std::string listener;         // --listener NAME
  std::string identity;         // --identity NAME
  std::string address;          // --address IP[:PORT]
  std::optional<size_t> limit;  // --limit N; unset: all
};

// Needs exactly one of `session` and `identity`, and checks that itself.
struct KickOptions {
  std::string session;   // [SESSION]
  std::string identity;  // --identity NAME
  std::string after;     // --after DURATION
};

// Likewise for the first four.
struct SendOptions {
  std::string session;                 // [SESSION]
  std::string identity;                // --identity NAME
  std::string prefix;                  // --prefix TEXT
  std::string listener;                // --listener NAME
  std::optional<std::string> message;  // -m, --message TEXT; unset: standard input
};

struct EventsOptions {
  std::string after;            // --after SEQ: replay what followed it; 0 for all that is kept
  std::optional<size_t> count;  // -n, --count N: stop after this many
  bool undelivered = false;     // --undelivered: those that the webhook kept refusing
};

struct DrainOptions {
  std::string upstream;  // --upstream ADDRESS: only that one's sessions
  std::string over;      // --over DURATION
  bool no_wait = false;  // --no-wait
};

struct ShedOptions {
  double percent = 0;  // PERCENT, required
  std::string over;    // --over DURATION
};

struct HealthOptions {
  bool ready = false;  // --ready: ask for readiness instead of liveness
};

int Sessions(const Common& common, const SessionsOptions& options);
int Kick(const Common& common, const KickOptions& options);
int Send(const Common& common, const SendOptions& options);
int Events(const Common& common, const EventsOptions& options);
int Reload(const Common& common);
int Drain(const Common& common, const DrainOptions& options);
int Upstreams(const Common& common);
int Resume(const Common& common, const std::string& upstream);
int Shed(const Common& common, const ShedOptions& options);
int Health(const Common& common, const HealthOptions& options);

// Ends each command's --help, after its examples.
inline constexpr const char* kFindingTheGateway =
    "The gateway is found from --admin, else -c FILE, else $IDLEGATE_ADMIN, else ./server.yaml.\n"
    "The token comes from --token, else that file, else $IDLEGATE_ADMIN_TOKEN.";

inline constexpr const char* kSessionsExamples = R"(Examples:
  idlegate sessions --listener devices --limit 20
  idlegate sessions 6f1c9a2e-1b
  idlegate sessions --json | jq -r '.sessions[].address')";

inline constexpr const char* kKickExamples = R"(Examples:
  idlegate kick 6f1c9a2e-1b
  idlegate kick 6f1c9a2e-1b --after 30s
  idlegate kick --identity meter-7)";

inline constexpr const char* kSendExamples = R"(Examples:
  idlegate send 6f1c9a2e-1b -m 'REBOOT'
  idlegate send --identity meter-7 < command.bin
  idlegate send --prefix meter- -m 'SYNC'
  idlegate send --listener devices -m 'BACK AT 02:00')";

inline constexpr const char* kEventsExamples = R"(Examples:
  idlegate events
  idlegate events --after 0 --count 10
  idlegate events --json | jq 'select(.type == "offline")')";

inline constexpr const char* kReloadExamples = R"(Examples:
  idlegate reload -c /etc/idlegate/server.yaml
  idlegate reload --pid 1)";

inline constexpr const char* kDrainExamples = R"(Examples:
  idlegate drain --over 2m
  idlegate drain --no-wait
  idlegate drain --upstream app-1:3000 --over 10s)";

inline constexpr const char* kUpstreamsExamples = R"(Examples:
  idlegate upstreams)";

inline constexpr const char* kResumeExamples = R"(Examples:
  idlegate resume --upstream app-1:3000)";

inline constexpr const char* kShedExamples = R"(Examples:
  idlegate shed 20 --over 1m)";

inline constexpr const char* kHealthExamples = R"(Examples:
  idlegate health
  idlegate health --ready --admin 127.0.0.1:7070)";

}  // namespace idlegate::client

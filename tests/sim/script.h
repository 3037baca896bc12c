// What a seed stands for: the settings, who visits, and what befalls the gateway.
#pragma once

#include <string>
#include <vector>

#include "tests/sim/peer.h"

namespace idlegate::sim {

// One client, and the backend that it gets.
struct Visit {
  Duration at;
  Dialect dialect;
  PerSide<Habits> habits;
  Duration connect_delay{};
  Duration auth_delay{};
  bool denied = false;
  // Nothing queues up, so its deadlines are known exactly.
  bool calm = true;
};

struct Incident {
  enum class Kind : uint8_t {
    kStall,
    kKick,
    kReload,
    kTakeOver,
    kSinksFull,
    kHookHangs,
    // In these two the backends keep the connections that they have.
    kUpstreamRefuses,
    kUpstreamBlackHoled,
    // The backends' processes stop, and their kernel goes on accepting and acknowledging.
    kUpstreamFrozen,
  };

  Duration at;
  Kind kind;
  Duration length{};
  size_t number = 0;
};

struct Script {
  explicit Script(Random& random);

  Dialect dialect;
  Duration unit;  // About the heartbeat timeout. Everything else is measured in it.
  bool crowded = false;
  bool pressed = false;  // `max_buffered` is small.
  bool named = false;
  bool relayed = true;
  bool publishes = false;
  bool hooked = false;
  bool pings = false;
  bool feeds_upstream = false;  // There is an `upstream_interval`.
  bool forwards = false;        // Heartbeats pass end to end.
  bool passes_pings = false;    // Some of the client's reach the upstream.
  bool probes = false;          // The gateway follows a client's ping with its own to the upstream.
  bool backends_answer_pings = true;
  bool tls = false;
  bool upstream_tls = false;
  bool proxied = false;
  bool erratic = false;
  std::string yaml;
  std::vector<Visit> visits;        // By time.
  std::vector<Incident> incidents;  // By time.
  Duration horizon;                 // What is still open then is drained.

 private:
  void Add(const std::string& line) { yaml += "  " + line + "\n"; }
  void ChooseSettings(Random& random);
  void ChooseAdmission(Random& random);
  void ChooseHeartbeats(Random& random);
  void ChooseTimeouts(Random& random);
  void AddIncident(Random& random);
};

inline constexpr size_t kLargestMessage = 160'000;

// The first of two upstreams refuses every connection.
inline constexpr uint16_t kRefusingPort = 9001;

// The certificate and key that the listener and the backends use.
const std::string& CertificatePath();

}  // namespace idlegate::sim

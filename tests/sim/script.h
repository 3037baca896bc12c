// What a seed stands for: the settings, the peers' habits, and what befalls the gateway.
#pragma once

#include <string>
#include <vector>

#include "tests/sim/peer.h"

namespace idlegate::sim {

struct Script {
  struct Visit {
    Duration at;
    PerSide<Habits> habits;
    Duration connect_delay{};
    Duration auth_delay{};
    bool denied = false;
    // Nothing queues up, so its deadlines are known exactly.
    bool calm = true;
  };
  struct Incident {
    enum class Kind : uint8_t { kStall, kKick, kReload, kTakeOver, kSinksFull };

    Duration at;
    Kind kind;
    Duration length{};
    size_t number = 0;
  };

  explicit Script(Random& random);

  Dialect dialect;
  Duration unit;  // About the heartbeat timeout. Everything else is measured in it.
  bool tls = false;
  bool upstream_tls = false;
  bool proxied = false;
  bool erratic = false;
  std::string yaml;
  std::vector<Visit> visits;        // By time.
  std::vector<Incident> incidents;  // By time.
  Duration horizon;                 // What is still open then is drained.

 private:
  void ChooseSettings(Random& random);
  void AddVisit(Random& random);

  bool pings_ = false;
  bool relayed_ = true;
};

// The first of two upstreams refuses every connection.
inline constexpr uint16_t kRefusingPort = 9001;

// The certificate and key that the listener and the backends use.
const std::string& CertificatePath();

}  // namespace idlegate::sim

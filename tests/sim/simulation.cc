#include "tests/sim/simulation.h"

#include <algorithm>
#include <cerrno>
#include <iostream>
#include <map>

#include "config/duration.h"
#include "tests/sim/rig.h"
#include "tests/sim/witness.h"

namespace idlegate::sim {
namespace {

// For each direction: the high-water mark, one read, the TLS record that it completes, and
// overhead.
constexpr int64_t kMostBufferedEach = int64_t{2} * (64 + 32 + 16 + 4) << 10;

class Simulation {
 public:
  Simulation(FakeNetwork& network, const Script& script, Outcome& outcome)
      : network_(network), script_(script), outcome_(outcome), rig_(network, script.yaml) {
    network.on_dial = std::bind_front(&Simulation::Dialled, this);
    rig_.on_event = std::bind_front(&Simulation::Reported, this);
    rig_.on_authorize = std::bind_front(&Simulation::Authorize, this);
    for (const Script::Visit& visit : script.visits) At(start_ + visit.at, [&] { Arrive(visit); });
    for (const Script::Incident& incident : script.incidents) {
      At(start_ + incident.at, [&] { Befall(incident); });
    }
  }

  void Play() {
    RunUntil(start_ + script_.horizon);
    circumstances_.draining = true;
    rig_.Drain();
    RunUntil(network_.now + 40 * script_.unit + std::chrono::seconds(2));
    rig_.ExpectNothingLeft();
    for (const Witness& witness : witnesses_) {
      suspect_ = &witness;
      witness.CheckAtEnd();
      for (const auto& peer : witness.peers) outcome_.bytes_compared += peer ? peer->got.size() : 0;
    }
  }

  [[nodiscard]] std::string Scene() const {
    std::string scene = " at " + FormatDuration(network_.now - start_);
    if (suspect_ != nullptr) {
      scene += ", client " + std::to_string(&suspect_->visit - script_.visits.data() + 1);
      if (suspect_->reason) scene += " (" + std::string(Name(*suspect_->reason)) + ")";
    }
    return scene;
  }

  bool trace = false;

 private:
  void Trace(const std::string& what) const { std::cout << what << Scene() << '\n'; }

  void At(TimePoint time, std::function<void()> action) {
    agenda_.emplace(time, std::move(action));
  }

  [[nodiscard]] bool Stalled() const { return network_.now < stalled_until_; }

  Witness& WitnessOf(const Address& client) { return witnesses_.at(client.port - 1); }

  void Arrive(const Script::Visit& visit) {
    FakeSocket& socket = rig_.Connect();
    std::unique_ptr<TlsChannel> tls;
    if (script_.tls) {
      static const auto context = TlsContext::ForUpstreams({.ca = CertificatePath()});
      tls = std::make_unique<TlsChannel>(*context, "127.0.0.1");
    }
    const std::string header =
        "PROXY TCP4 127.0.0.9 127.0.0.1 " + std::to_string(socket.peer_address.port) + " 7000\r\n";
    witnesses_.emplace_back(script_, visit, rig_.config(), circumstances_, network_.now)
        .peers[Side::kClient] = std::make_unique<Peer>(
        network_, socket, Side::kClient, script_.dialect, visit.habits[Side::kClient],
        std::move(tls), script_.proxied ? header : "");
  }

  void Dialled(FakeSocket& socket, FakeSocket& client) {
    Witness& witness = WitnessOf(client.peer_address);
    At(network_.now + witness.visit.connect_delay, [this, &socket, &witness] {
      if (socket.closed) return;
      if (socket.peer_address.port == kRefusingPort) return socket.Fail(ECONNREFUSED);
      Expect(!witness.peers[Side::kUpstream], "a second upstream was dialled");
      socket.connecting = false;
      socket.Wake();
      std::unique_ptr<TlsChannel> tls;
      if (script_.upstream_tls) {
        static const auto context = TlsContext::ForClients({CertificatePath(), CertificatePath()},
                                                           TlsContext::NewTicketKeys());
        tls = std::make_unique<TlsChannel>(*context);
      }
      witness.peers[Side::kUpstream] =
          std::make_unique<Peer>(network_, socket, Side::kUpstream, script_.dialect,
                                 witness.visit.habits[Side::kUpstream], std::move(tls), "");
    });
  }

  void Authorize(const AuthRequest& request, const std::function<void(AuthAnswer)>& done) {
    Witness& witness = WitnessOf(request.address);
    witness.denied = witness.visit.denied;
    At(network_.now + witness.visit.auth_delay,
       [&witness, done] { done({.admitted = !witness.denied}); });
  }

  void Reported(const SessionEvent& event) {
    Witness& witness = WitnessOf(event.address);
    suspect_ = &witness;
    Expect(event.address.ip.back() == (script_.proxied ? 9 : 1), "a wrong address");
    if (trace) Trace("event " + std::to_string(static_cast<int>(event.type)));
    witness.OnEvent(event);
    if (event.type == SessionEvent::Type::kClose)
      ++outcome_.closes[static_cast<size_t>(event.reason)];
    outcome_.fingerprint = outcome_.fingerprint * 31 + event.session + event.bytes_out +
                           static_cast<uint64_t>(event.time.time_since_epoch().count());
  }

  void Disturb(Duration length) {
    circumstances_.undisturbed_since =
        std::max(circumstances_.undisturbed_since, network_.now + length);
    circumstances_.disturbed_for += length;
  }

  void Befall(const Script::Incident& incident) {
    using enum Script::Incident::Kind;
    if (Stalled()) return;
    if (trace) Trace("incident " + std::to_string(static_cast<int>(incident.kind)));
    if (incident.kind == kStall) {
      Disturb(incident.length);
      stalled_until_ = network_.now + incident.length;
    } else if (incident.kind == kSinksFull && rig_.config().messages == Messages::kEvent) {
      Disturb(incident.length + std::chrono::milliseconds(3));
      rig_.messages_full = true;
      At(network_.now + incident.length, [this] { rig_.messages_full = false; });
    } else if (incident.kind == kKick && !witnesses_.empty()) {
      Witness& witness = witnesses_[incident.number % witnesses_.size()];
      witness.kicked = true;
      rig_.Execute({.kind = SessionCommand::Kind::kClose, .session = witness.session});
    } else if (incident.kind == kReload) {
      rig_.Reload(script_.yaml);
    } else if (incident.kind == kTakeOver && !script_.tls && !script_.upstream_tls) {
      rig_.TakeOver(incident.number);
    }
  }

  bool Step() {
    bool acted = false;
    while (!agenda_.empty() && agenda_.begin()->first <= network_.now) {
      agenda_.extract(agenda_.begin()).mapped()();
      acted = true;
    }
    for (Witness& witness : witnesses_) {
      suspect_ = &witness;
      for (const Side side : kSides) {
        const auto& peer = witness.peers[side];
        if (!peer || !peer->Step()) continue;
        acted = true;
        if (trace) Trace((side == Side::kClient ? "client " : "backend ") + peer->Summary());
      }
    }
    // What has waited out a stall has long arrived, and comes in one read.
    network_.erratic =
        script_.erratic && network_.now > stalled_until_ + std::chrono::milliseconds(3);
    if (!Stalled()) acted = rig_.Run() || acted;
    const bool assembles = !rig_.config().relayed();
    Expect(assembles || rig_.commons().buffered <= kMostBufferedEach * std::ssize(witnesses_),
           "buffers grew past their bound");
    for (Witness& witness : witnesses_) {
      suspect_ = &witness;
      witness.Check(network_.now, !Stalled());
    }
    return acted;
  }

  void RunUntil(TimePoint end) {
    while (true) {
      while (Step()) {
      }
      if (network_.now >= end) return;
      TimePoint next = std::min(end, Stalled() ? stalled_until_ : rig_.NextDeadline());
      if (!agenda_.empty()) next = std::min(next, agenda_.begin()->first);
      for (const Witness& witness : witnesses_) {
        for (const auto& peer : witness.peers)
          next = peer ? std::min(next, peer->NextStep()) : next;
      }
      network_.now = std::max(network_.now, next);
    }
  }

  FakeNetwork& network_;
  const Script& script_;
  Outcome& outcome_;
  const TimePoint start_ = network_.now;
  Circumstances circumstances_;
  TimePoint stalled_until_;
  std::multimap<TimePoint, std::function<void()>> agenda_;
  std::deque<Witness> witnesses_;
  const Witness* suspect_ = nullptr;
  Rig rig_;
};

}  // namespace

Outcome Simulate(uint64_t seed, bool trace) {
  FakeNetwork network(seed);
  const Script script(network.random);
  Outcome outcome;
  Simulation simulation(network, script, outcome);
  simulation.trace = trace;
  try {
    simulation.Play();
  } catch (const Violation& violation) {
    outcome.violation = "seed " + std::to_string(seed) + ": " + violation.what() +
                        simulation.Scene() + "\n" + script.yaml;
  }
  return outcome;
}

}  // namespace idlegate::sim

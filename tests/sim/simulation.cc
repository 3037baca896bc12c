#include "tests/sim/simulation.h"

#include <algorithm>
#include <iostream>
#include <map>

#include "config/duration.h"
#include "tests/sim/backends.h"
#include "tests/sim/control_loop.h"
#include "tests/sim/memory_check.h"
#include "tests/sim/rig.h"
#include "tests/sim/witness.h"

namespace idlegate::sim {
namespace {

class Simulation {
 public:
  Simulation(FakeNetwork& network, const Script& script, Outcome& outcome)
      : network_(network), script_(script), outcome_(outcome), rig_(network, script.yaml) {
    network.on_dial = std::bind_front(&Simulation::Dialled, this);
    // One turn can both reach `max_buffered` and leave it, by closing a holder.
    network.on_close = std::bind_front(&Simulation::FollowCap, this);
    rig_.on_event = std::bind_front(&Simulation::Reported, this);
    rig_.on_authorize = std::bind_front(&Simulation::Authorize, this);
    if (script.named) {
      control_.emplace(network, rig_, std::bind_front(&Simulation::PresenceChanged, this));
    }
    for (const Visit& visit : script.visits) agenda_.At(start_ + visit.at, [&] { Arrive(visit); });
    for (const Incident& incident : script.incidents) {
      agenda_.At(start_ + incident.at, [&] { Befall(incident); });
    }
  }

  // The workers close what is left as they are destroyed.
  ~Simulation() { network_.on_close = nullptr; }

  void Play() {
    RunUntil(start_ + script_.horizon);
    circumstances_.drained_at = network_.now;
    rig_.Drain();
    RunUntil(network_.now + 40 * script_.unit + std::chrono::seconds(2));
    rig_.ExpectNothingLeft();
    for (const auto& witness : witnesses_) {
      suspect_ = &witness->record;
      witness->CheckAtEnd();
      CountSituations(witness->record, outcome_.situations);
      for (const auto& peer : witness->record.peers) {
        outcome_.bytes_compared += peer ? peer->got.size() : 0;
      }
    }
  }

  [[nodiscard]] std::string Scene() const {
    std::string scene = " at " + FormatDuration(network_.now - start_);
    if (suspect_ != nullptr) {
      scene += ", client " + std::to_string(&suspect_->visit - script_.visits.data() + 1);
      if (script_.named) scene += " " + suspect_->visit.dialect.name;
      if (suspect_->reason) scene += " (" + std::string(Name(*suspect_->reason)) + ")";
    }
    return scene;
  }

  bool trace = false;

 private:
  void Trace(const std::string& what) const { std::cout << what << Scene() << '\n'; }

  [[nodiscard]] bool Stalled() const { return circumstances_.stalls.Hold(network_.now); }

  Witness& WitnessOf(const Address& client) {
    Witness& witness = *witnesses_.at(client.port - 1);
    suspect_ = &witness.record;
    witness.changed = true;
    return witness;
  }

  void Arrive(const Visit& visit) {
    FakeSocket& socket = rig_.Connect();
    std::unique_ptr<TlsChannel> tls;
    if (script_.tls) {
      static const auto context = TlsContext::ForUpstreams({.ca = CertificatePath()});
      tls = std::make_unique<TlsChannel>(*context, "127.0.0.1");
    }
    const std::string header =
        "PROXY TCP4 127.0.0.9 127.0.0.1 " + std::to_string(socket.peer_address.port) + " 7000\r\n";
    Witness& witness = *witnesses_.emplace_back(
        std::make_unique<Witness>(Record{script_, config_, circumstances_, visit, network_.now}));
    witness.record.peers[Side::kClient] = std::make_unique<Peer>(
        network_, socket, Side::kClient, visit.dialect, visit.habits[Side::kClient], std::move(tls),
        script_.proxied ? header : "");
    records_.push_back(&witness.record);
    if (!script_.named) return;
    witness.presence = &identities_[visit.dialect.name];
    witness.presence->Add(witness.record);
  }

  void Dialled(FakeSocket& socket, FakeSocket& client) {
    backends::Dialled(network_, agenda_, WitnessOf(client.peer_address).record, socket);
    if (trace) Trace("dial " + std::to_string(socket.peer_address.port));
  }

  void Authorize(const AuthRequest& request, const std::function<void(AuthAnswer)>& done) {
    Record& record = WitnessOf(request.address).record;
    const bool hangs = circumstances_.hook_hangs.Hold(network_.now);
    record.denied = hangs || record.visit.denied;
    record.hook_answers_at =
        network_.now + (hangs ? config_.auth->timeout : record.visit.auth_delay);
    AuthAnswer answer{.admitted = !record.denied};
    if (config_.identity.from == IdentitySource::kAuth) answer.identity = record.visit.dialect.name;
    agenda_.At(record.hook_answers_at, [=, this, &record] {
      suspect_ = &record;
      if (trace) Trace(answer.admitted ? "the hook admits" : "the hook denies");
      done(answer);
    });
  }

  void Reported(const SessionEvent& event) {
    // A dropped claim is about no session.
    if (event.type == SessionEvent::Type::kClaimDropped) return;
    Witness& witness = WitnessOf(event.address);
    Expect(event.address.ip.back() == (script_.proxied ? 9 : 1), "a wrong address");
    if (trace) Trace("event " + std::to_string(static_cast<int>(event.type)));
    witness.OnEvent(event);
    if (event.type == SessionEvent::Type::kClose)
      ++outcome_.closes[static_cast<size_t>(event.reason)];
    outcome_.fingerprint = outcome_.fingerprint * 31 + event.session + event.bytes_out +
                           static_cast<uint64_t>(event.time.time_since_epoch().count());
  }

  void PresenceChanged(const ControlLoop::Change& change) {
    const auto found = std::ranges::find(witnesses_, change.session,
                                         [](const auto& each) { return each->record.session; });
    Expect(found != witnesses_.end(), "presence names a session that never opened");
    Witness& witness = **found;
    suspect_ = &witness.record;
    witness.changed = true;
    if (trace) {
      Trace(change.offline_reason ? "offline " + std::string(Name(*change.offline_reason))
                                  : "online");
    }
    Expect(change.identity == witness.record.visit.dialect.name, "a wrong identity");
    if (!change.offline_reason) return witness.presence->OnOnline(witness.record, network_.now);
    witness.presence->OnOffline(witness.record, *change.offline_reason, network_.now);
  }

  void Begin(Spans& spans, Duration length) {
    spans.Add(network_.now, network_.now + length);
    // A step must come at its end.
    agenda_.At(spans.end(), [] {});
  }

  void Befall(const Incident& incident) {
    using enum Incident::Kind;
    if (Stalled()) return;
    if (trace) {
      Trace("incident " + std::to_string(static_cast<int>(incident.kind)) + " for " +
            FormatDuration(incident.length));
    }
    switch (incident.kind) {
      case kStall:
        return Begin(circumstances_.stalls, incident.length);
      case kSinksFull:
        return Begin(circumstances_.sinks_full, incident.length);
      case kHookHangs:
        return Begin(circumstances_.hook_hangs, incident.length);
      case kUpstreamRefuses:
        return Begin(circumstances_.refusing, incident.length);
      case kUpstreamBlackHoled:
        return Begin(circumstances_.black_holed, incident.length);
      case kUpstreamFrozen:
        return Begin(circumstances_.frozen, incident.length);
      case kKick:
        if (!witnesses_.empty()) Kick(witnesses_[incident.number % witnesses_.size()]->record);
        return;
      case kReload:
        return rig_.Reload(script_.yaml);
      case kTakeOver:
        circumstances_.taken_over_at = network_.now;
        return rig_.TakeOver(incident.number);
    }
  }

  void Kick(Record& record) {
    record.kicked = true;
    rig_.Execute({.kind = SessionCommand::Kind::kClose, .session = record.session});
  }

  [[nodiscard]] bool Runs(const Peer* peer, Side side) const {
    return peer != nullptr && (side == Side::kClient || !circumstances_.frozen.Hold(network_.now));
  }

  bool StepPeer(Witness& witness, Side side) {
    Peer* peer = witness.record.peers[side].get();
    if (!Runs(peer, side) || !peer->Due()) return false;
    suspect_ = &witness.record;
    witness.changed = true;
    const bool was_ready = peer->ready;
    const bool acted = peer->Step();
    if (trace && acted) Trace((side == Side::kClient ? "client " : "backend ") + peer->Summary());
    if (side == Side::kClient) {
      if (backends::ShowsFreeze(witness.record, network_.now)) {
        circumstances_.freeze_shown_at = network_.now;
      }
      return acted;
    }
    if (peer->ready && !was_ready && script_.dialect.greets()) {
      PresenceCheck::OnGreeted(witness.record);
      backends::Greeted(witness.record);
    }
    return acted;
  }

  bool RunGateway() {
    // What has waited out a stall has long arrived, and comes in one read.
    network_.erratic = script_.erratic &&
                       network_.now > circumstances_.stalls.end() + std::chrono::milliseconds(3);
    rig_.messages_full = circumstances_.sinks_full.Hold(network_.now);
    bool worked = rig_.Run();
    for (; control_ && control_->Run(); worked = true) rig_.Run();

    FollowCap();
    return worked;
  }

  void FollowCap() {
    Spans& at_cap = circumstances_.at_cap;
    const bool reached = rig_.shared().memory.congested();
    if (reached == at_cap.Hold(network_.now)) return;
    if (trace) Trace(reached ? "at the cap" : "below the cap");
    reached ? at_cap.Add(network_.now, kNever) : at_cap.EndAt(network_.now);
    ChangeAll();
  }

  void ChangeAll() {
    for (const auto& witness : witnesses_) witness->changed = true;
  }

  void CheckAll() {
    for (const auto& witness : witnesses_) {
      suspect_ = &witness->record;
      for (const auto& peer : witness->record.peers) {
        witness->changed = witness->changed || (peer && peer->socket.used);
      }
      witness->Check(network_.now);
    }
    suspect_ = nullptr;
    CheckMemory(records_, rig_.shared(), network_.now);
  }

  bool Step() {
    bool acted = agenda_.Run(network_.now);
    if (acted) ChangeAll();
    for (const auto& witness : witnesses_) {
      for (const Side side : kSides) acted = StepPeer(*witness, side) || acted;
    }
    if (!Stalled()) acted = RunGateway() || acted;
    CheckAll();
    return acted;
  }

  TimePoint NextStep() {
    TimePoint next = agenda_.next();
    if (!Stalled()) {
      next = std::min({next, rig_.NextDeadline(), control_ ? control_->NextDeadline() : kNever});
    }
    for (const auto& witness : witnesses_) {
      for (const Side side : kSides) {
        const Peer* peer = witness->record.peers[side].get();
        if (Runs(peer, side)) next = std::min(next, peer->next_step());
      }
    }
    return next;
  }

  void RunUntil(TimePoint end) {
    while (true) {
      while (Step()) {
      }
      if (network_.now >= end) return;
      network_.now = std::max(network_.now, std::min(end, NextStep()));
      // What is overdue must be seen before the gateway makes up for it.
      CheckAll();
    }
  }

  FakeNetwork& network_;
  const Script& script_;
  Outcome& outcome_;
  const TimePoint start_ = network_.now;
  Circumstances circumstances_;
  Agenda agenda_;
  std::vector<std::unique_ptr<Witness>> witnesses_;
  std::vector<const Record*> records_;
  std::map<std::string, PresenceCheck> identities_;
  const Record* suspect_ = nullptr;
  std::optional<ControlLoop> control_;
  Rig rig_;
  const ListenerConfig config_ = rig_.config();
};

}  // namespace

Outcome Simulate(uint64_t seed, bool trace) {
  FakeNetwork network(seed);
  const Script script(network.random);
  Outcome outcome{.protocol = script.dialect.protocol};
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

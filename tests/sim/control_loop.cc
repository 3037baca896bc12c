#include "tests/sim/control_loop.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace idlegate::sim {
namespace {

Config WithoutSinks() {
  Config config;
  config.events.to_stdout = false;
  return config;
}

}  // namespace

ControlLoop::ControlLoop(FakeNetwork& network, Rig& rig,
                         std::function<void(const Change&)> on_change)
    : rig_(rig),
      on_change_(std::move(on_change)),
      loop_(std::make_unique<FakeKernel>(network)),
      hub_(loop_, WithoutSinks()) {
  hub_.Start(*this);
  rig.presence = this;
}

bool ControlLoop::Run() {
  bool worked = false;
  for (; mail_ || NextDeadline() <= loop_.Now(); worked = true) {
    if (std::exchange(mail_, false)) loop_.mailbox().Drain();
    loop_.Turn();
    ReadEvents();
  }
  return worked;
}

void ControlLoop::ReadEvents() {
  while (const Cursor::Piece* event = cursor_.Next()) {
    if (event->type != EventType::kOnline && event->type != EventType::kOffline) continue;
    const auto json = nlohmann::json::parse(event->json);
    Change change{hub_.ParseSessionId(json.at("session").get<std::string>()).value(),
                  json.at("identity")};
    if (event->type == EventType::kOffline) {
      const auto* name = std::ranges::find(kCloseReasonNames, json.at("reason").get<std::string>());
      change.offline_reason = static_cast<CloseReason>(name - kCloseReasonNames.begin());
    }
    on_change_(change);
  }
}

void ControlLoop::Publish(std::vector<SessionEvent>& events) {
  // Spelling out large messages would take most of a seed's time.
  std::erase_if(events,
                [](const auto& event) { return event.type == SessionEvent::Type::kMessage; });
  mail_ = mail_ || !events.empty();
  hub_.Publish(events);
}

void ControlLoop::Authorize(AuthRequest /*request*/, std::function<void(AuthAnswer)> /*done*/) {
  throw Violation("the hook is the rig's to answer");
}

void ControlLoop::Claim(SessionId session, Identity identity, std::function<void(bool)> done) {
  mail_ = true;
  hub_.Claim(session, std::move(identity), std::move(done));
}

void ControlLoop::List(SessionQuery /*query*/, std::function<void(SessionPage)> /*done*/) {
  throw Violation("presence listed the sessions");
}

void ControlLoop::Execute(SessionCommand command, std::function<void(CommandResult)> done) {
  mail_ = true;
  loop_.Post([this, command = std::move(command), done = std::move(done)] {
    done(rig_.Execute(command));
  });
}

}  // namespace idlegate::sim

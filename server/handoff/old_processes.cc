#include "server/handoff/old_processes.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

namespace idlegate::handoff {
namespace {

constexpr Duration kSinksCheckInterval = std::chrono::milliseconds(20);
// A process that is past its time and has been silent for this long is taken to hang.
constexpr Duration kExitPatience = std::chrono::seconds(3);

}  // namespace

void OldProcesses::Add(const OldProcess& process, uint32_t version) {
  links_.emplace_back(*this, process, version);
}

void OldProcesses::Drain(Duration over, std::function<void()> done) {
  if (links_.empty()) return done();
  drained_.push_back(std::move(done));
  const TimePoint limit = After(After(loop_.Now(), over), kExitPatience);
  for (Link& link : links_) {
    link.channel->Resume(link);
    link.ReportSinks();
    link.channel->Send(DrainOrder{over});
    if (!link.overdue.armed() || limit < link.overdue.deadline()) link.overdue.SetAt(limit);
  }
}

void OldProcesses::Disown() {
  drained_.clear();
  while (!links_.empty()) links_.front().OnEnd("it did not stop in time");
}

bool OldProcesses::Holds(SessionId session) const {
  return std::ranges::any_of(links_, [=](const Link& link) { return link.owed.contains(session); });
}

OldProcesses::Link::Link(OldProcesses& all, const OldProcess& process, uint32_t version)
    : owner(all),
      channel(std::make_shared<MessageChannel>(
          all.loop_,
          MessageSocket(UniqueFd(process.fd), version, process.unread, process.unsent))) {
  for (const SessionEvent& event : process.owed) owed[event.session] = event;
}

void OldProcesses::Link::OnMessage(Message& message) {
  using Type = SessionEvent::Type;
  overdue.SetAt(std::max(overdue.deadline(), owner.loop_.Now() + kExitPatience));
  if (const auto* unknown = std::get_if<Unknown>(&message)) {
    return spdlog::warn("skipped a message of the old process: {}", unknown->cause);
  }
  std::vector<SessionEvent>& events = Expect<Events>(message).events;
  for (const SessionEvent& event : events) {
    if (event.type == Type::kOpen) {
      (owed[event.session] = event).type = Type::kClose;
    } else if (event.type == Type::kClose || event.type == Type::kClaimDropped) {
      owed.erase(event.session);
    }
  }
  owner.observer_.Publish(events);
  ReportSinks();
}

void OldProcesses::Link::ReportSinks() {
  const SinksFull sinks{owner.observer_.MessagesFull(), owner.observer_.LastMessagesFull()};
  if (std::exchange(reported, sinks) != sinks) channel->Send(sinks);
  if (sinks != SinksFull()) sinks_check.SetIn(kSinksCheckInterval);
}

void OldProcesses::Link::OnEnd(const std::string& cause) {
  OldProcesses& all = owner;
  if (!owed.empty()) {
    spdlog::warn("lost an old process and its {} sessions: {}", owed.size(), cause);
    const TimePoint now = all.loop_.Now();
    std::vector<SessionEvent> events;
    for (auto& [session, event] : owed) {
      event.reason = CloseReason::kShutdown;
      event.duration = now - event.time;
      event.time = now;
      events.push_back(std::move(event));
    }
    all.observer_.Publish(events);
  }
  all.links_.remove_if([this](const Link& link) { return &link == this; });
  if (!all.links_.empty()) return;
  for (const auto& done : std::exchange(all.drained_, {})) done();
}

}  // namespace idlegate::handoff

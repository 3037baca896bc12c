#include "server/presence/presence.h"

#include <algorithm>
#include <stdexcept>

namespace idlegate {

Presence::Grace::Grace(Presence& presence, const Identity& identity, TimePoint until,
                       std::string members)
    : end(until),
      details(std::move(members)),
      alarm(presence.loop_, [&presence, identity] { presence.EndGrace(identity); }) {}

void Presence::Open(const SessionEvent& event, std::string_view session) {
  const std::string_view identity = event.identity.text();
  DropClaim(event.session, event.identity);
  Member member{event.identity, event.session, event.time, event.time - event.duration,
                event.listener->identity.duplicates == Duplicates::kReplace};
  const auto first = members_.lower_bound(identity);
  if (!Names(first, identity)) {
    members_.insert(first, std::move(member));
    ++size_;
    return listener_.OnChange(Change::kArrived, event.identity, event.time, session);
  }

  member.since = first->since;
  if (first->session == 0) {
    members_.erase(first);
    graces_.erase(std::string(identity));
  }
  if (!member.replaces || ReplaceOlder(member)) {
    members_.insert(std::move(member));
  } else {
    listener_.OnReplaced(event.session);
  }
  listener_.OnChange(Change::kChanged, event.identity, event.time, {});
}

bool Presence::ReplaceOlder(const Member& newcomer) {
  bool stays = true;
  auto [member, end] = members_.equal_range(newcomer.identity.text());
  while (member != end) {
    if (member->presented <= newcomer.presented) {
      listener_.OnReplaced(member->session);
      member = members_.erase(member);
    } else {
      stays = stays && !member->replaces;
      ++member;
    }
  }
  return stays;
}

void Presence::Close(const SessionEvent& event, std::string_view session) {
  const std::string_view identity = event.identity.text();
  const auto member = members_.find(Member{event.identity, event.session});
  if (member == members_.end()) return;
  const TimePoint since = member->since;
  const auto next = members_.erase(member);
  const bool others =
      Names(next, identity) || (next != members_.begin() && Names(std::prev(next), identity));
  if (!others) {
    const Duration length = event.listener->identity.offline_grace;
    if (length == Duration::zero()) {
      --size_;
      return listener_.OnChange(Change::kLeft, event.identity, event.time,
                                OfflineDetails(session, event.reason));
    }
    members_.insert(next, Member{event.identity, 0, since});
    const TimePoint end = After(event.time, length);
    graces_
        .try_emplace(std::string(identity), *this, event.identity, end,
                     OfflineDetails(session, event.reason))
        .first->second.alarm.SetAt(end);
  }
  listener_.OnChange(Change::kChanged, event.identity, event.time, {});
}

ClaimOutcome Presence::Claim(SessionId session, const Identity& identity) {
  const auto first = members_.lower_bound(identity.text());
  if (Names(first, identity.text()) && first->session != 0) {
    return first->session == session ? ClaimOutcome::kGranted : ClaimOutcome::kTaken;
  }
  const auto claim = claims_.try_emplace(std::string(identity.text()), session).first;
  return claim->second == session ? ClaimOutcome::kGranted : ClaimOutcome::kContested;
}

bool Presence::DropClaim(SessionId session, const Identity& identity) {
  const auto claim = claims_.find(identity.text());
  if (claim == claims_.end() || claim->second != session) return false;
  claims_.erase(claim);
  return true;
}

std::optional<Presence::Holding> Presence::Find(std::string_view identity,
                                                size_t max_sessions) const {
  auto member = members_.lower_bound(identity);
  if (!Names(member, identity)) return std::nullopt;
  Holding holding{member->identity, member->since, {}, member->presented, member->replaces};
  for (; Names(member, identity) && holding.sessions.size() < max_sessions; ++member) {
    if (member->session != 0) holding.sessions.push_back(member->session);
  }
  return holding;
}

Identity Presence::Next(std::string_view identity) const {
  const auto next = members_.upper_bound(identity);
  return next == members_.end() ? Identity() : next->identity;
}

void Presence::RunGraces() {
  for (auto& [identity, grace] : graces_) grace.alarm.SetAt(grace.end);
}

void Presence::StopGraces() {
  for (auto& [identity, grace] : graces_) grace.alarm.Cancel();
}

void Presence::EndGraces() {
  while (!graces_.empty()) EndGrace(Identity(graces_.begin()->first));
}

TimePoint Presence::LastGraceEnd() const {
  TimePoint last = TimePoint::min();
  for (const auto& [identity, grace] : graces_) last = std::max(last, grace.end);
  return last;
}

void Presence::EndGrace(const Identity& identity) {
  const auto grace = graces_.extract(graces_.find(identity.text()));
  members_.erase(Member{identity, 0});
  --size_;
  listener_.OnChange(Change::kLeft, identity, std::min(grace.mapped().end, loop_.Now()),
                     grace.mapped().details);
}

const std::string& Presence::OfflineDetails(std::string_view session, CloseReason reason) {
  offline_details_ = session;
  JsonWriter(offline_details_).Text("reason", Name(reason));
  return offline_details_;
}

Presence::State Presence::Export() const {
  State state{.members = {members_.begin(), members_.end()}, .claims = claims_};
  for (const auto& [identity, grace] : graces_) state.graces[identity] = {grace.end, grace.details};
  return state;
}

void Presence::Import(State state) {
  for (const Member& member : state.members) {
    const std::string_view identity = member.identity.text();
    const bool known = !members_.empty() && Names(std::prev(members_.end()), identity);
    const auto grace = member.session == 0 ? state.graces.find(identity) : state.graces.end();
    if (identity.empty() || (!members_.empty() && !Order()(*members_.rbegin(), member)) ||
        (member.session == 0 && (known || grace == state.graces.end()))) {
      throw std::runtime_error("event data holds impossible presence");
    }
    members_.insert(members_.end(), member);
    if (!known) ++size_;
    if (member.session != 0) continue;
    graces_.try_emplace(grace->first, *this, member.identity, grace->second.end,
                        std::move(grace->second.details));
  }
  claims_ = std::move(state.claims);
}

}  // namespace idlegate

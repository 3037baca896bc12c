#include "tests/sim/presence_check.h"

#include <algorithm>

namespace idlegate::sim {
namespace {

// Events gather for 5 ms on their way to the control loop.
constexpr Duration kPresenceSlack = 2 * kSlack + std::chrono::milliseconds(5);

// Neither end has begun to leave, and the gateway has ended neither stream.
bool HasBackend(const Record& record) {
  return record.upstream() != nullptr && record.upstream()->ready &&
         std::ranges::all_of(record.peers,
                             [](const auto& peer) {
                               return peer->leaving_at == kNever && !peer->socket.dead &&
                                      peer->socket.ended_at == kNever;
                             }) &&
         !record.reason;
}

}  // namespace

void PresenceCheck::Add(Record& record) {
  for (Record* other : records_) {
    other->namesakes.push_back(&record);
    record.namesakes.push_back(other);
  }
  records_.push_back(&record);
}

void PresenceCheck::OnOnline(const Record& record, TimePoint now) {
  Expect(!std::exchange(online_, true), "online came twice");
  Expect(record.Served(), "a client that reached no upstream went online");
  changed_at_ = now;
}

void PresenceCheck::OnOffline(const Record& record, CloseReason reason, TimePoint now) {
  Expect(std::exchange(online_, false), "offline came without online");
  const Peer& client = record.client();
  const TimePoint left = std::min({client.leaving_at, client.socket.hung_up_at, record.closed_at});
  Expect(now >= After(left, record.config.identity.offline_grace), "an early offline");
  offline_reasons_[record.session] = reason;
  changed_at_ = now;
}

void PresenceCheck::OnGreeted(const Record& record) {
  if (record.config.identity.duplicates != Duplicates::kRefuse || !HasBackend(record)) return;
  for (const Record* other : record.namesakes) {
    Expect(!HasBackend(*other), "a duplicate's greeting reached the upstream under refuse");
  }
}

void PresenceCheck::Check(Due& due) const {
  const IdentityConfig& identity = records_.front()->config.identity;
  const TimePoint since = std::max(changed_at_, records_.front()->circumstances.stalls.end());
  size_t present = 0;
  TimePoint first_came = kNever;
  TimePoint last_came = since;
  TimePoint last_left = since;
  for (const Record* record : records_) {
    if (!record->opened() || !record->Served()) continue;
    const TimePoint came = std::max(record->opened_at, record->reached_at);
    const TimePoint left = std::min(record->client().socket.hung_up_at, record->closed_at);
    last_left = std::max({last_left, came, left});
    if (!record->Present()) continue;
    ++present;
    first_came = std::min(first_came, came);
    last_came = std::max(last_came, came);
  }
  if (online_) {
    due.By(After(After(last_left, identity.offline_grace), kPresenceSlack),
           "an identity stayed online after its clients had gone");
  } else {
    due.By(After(std::max(first_came, since), kPresenceSlack), "a session is not online");
  }
  if (present < 2 || identity.duplicates == Duplicates::kAllow) return;
  Expect(identity.duplicates != Duplicates::kRefuse, "two sessions of one identity under refuse");
  due.By(last_came + kPresenceSlack, "two sessions of one identity stayed under replace");
}

void PresenceCheck::CheckAtEnd() const {
  Expect(!online_, "an identity never went offline");
  for (const Record* record : records_) {
    const auto offline = offline_reasons_.find(record->session);
    Expect(offline == offline_reasons_.end() || offline->second == record->reason,
           "offline and close disagree");
  }
}

}  // namespace idlegate::sim

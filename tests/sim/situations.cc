#include "tests/sim/situations.h"

#include <algorithm>

#include "tests/sim/record.h"

namespace idlegate::sim {

void CountSituations(const Record& record, Situations& counts) {
  const Circumstances& circumstances = record.circumstances;
  const ListenerConfig& config = record.config;
  const FakeSocket& client = record.client().socket;
  const TimePoint left = client.hung_up_at;
  const bool paused = record.opened() && left <= record.closed_at && client.unread_at_hang_up != 0;
  const bool duplicate = std::ranges::any_of(record.namesakes, [&](const Record* other) {
    return other->opened_at < record.connected_at && other->closed_at > client.ended_at;
  });
  const bool probed = record.script.probes && record.visit.calm;
  const std::array<bool, kSituationNames.size()> met{
      paused && circumstances.at_cap.Touch(left, left),
      record.last_message_at != kNever && record.last_message_at >= left &&
          circumstances.sinks_full.Touch(left, left),
      left < record.hook_answers_at,
      duplicate && record.dialled != nullptr && !record.Served(),
      duplicate && config.identity.duplicates == Duplicates::kRefuse && !record.denied,
      record.upstream() != nullptr && record.upstream()->dismissed,
      probed && record.reason == CloseReason::kUpstreamStalled && record.UpstreamIsSound() &&
          record.upstream()->answered_ping,
  };
  for (size_t index = 0; index < met.size(); ++index) counts[index] += met[index] ? 1 : 0;
}

}  // namespace idlegate::sim

#include "server/events/webhook_probes.h"

#include <algorithm>

namespace idlegate {
namespace {

constexpr size_t kMaxRepeatBytes = size_t{64} << 10;
constexpr size_t kSearchedBytes = size_t{8} << 20;

}  // namespace

void WebhookProbes::Delivered(size_t count) {
  for (size_t i = count; i-- > 0;) {
    if (feed_[i].type != EventType::kMessage || feed_[i].json.size() > kMaxRepeatBytes) continue;
    last_message_ = Detached(feed_[i]);
    break;
  }
  const Event& last = feed_[count - 1];
  if (last.type != EventType::kGap && last.json.size() <= kMaxRepeatBytes) last_ = Detached(last);
  overtaken_ -= std::min(overtaken_, count);
  tried_ = 0;
  tried_gap_ = false;
}

// A message is the better test where one is refused, since a receiver may store only those.
std::optional<Event> WebhookProbes::Repeat(size_t batch) {
  bool has_message = false;
  for (size_t i = 0; i < batch; ++i) has_message |= feed_[i].type == EventType::kMessage;
  std::optional<Event> repeat = last_message_ && (has_message || !last_) ? last_message_ : last_;
  repeated_ = repeat.has_value();
  return repeat;
}

std::vector<Event> WebhookProbes::NextNew(long status) {
  const bool needs_message =
      feed_[0].type == EventType::kMessage && !last_message_ && status >= 500;
  const auto suits = [&](size_t place) {
    const EventType type = feed_[place].type;
    return needs_message ? type == EventType::kMessage : type != EventType::kGap;
  };
  if (!tried_gap_ && feed_.Reach(1, kSearchedBytes)) {
    tried_gap_ = true;
    if (feed_[0].type != EventType::kGap && feed_[0].origin == feed_[1].origin && suits(1)) {
      return {feed_.GapForFirst(), feed_[1]};
    }
  }
  while (feed_.Reach(++tried_, kSearchedBytes)) {
    if (suits(tried_)) return {feed_[tried_]};
  }
  tried_ = 0;
  tried_gap_ = false;
  return {};
}

}  // namespace idlegate

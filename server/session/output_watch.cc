#include "server/session/output_watch.h"

#include <algorithm>

namespace idlegate::output_watch {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// A host reopens its window only in large steps, so a slow reader can look stopped for minutes.
constexpr Duration kWriteWhileHeard = std::chrono::minutes(10);

// Short enough that two looks come before any timeout that they could put off.
Duration FirstDelay(const Timing& timing) {
  return std::clamp<Duration>(std::min({timing.write, timing.idle, timing.half_close}) / 4,
                              milliseconds(1), seconds(15));
}

// A client is given as long to empty its own buffer as it has been slow, since both times
// depend on its pace.
void FollowSlowClient(Step& step, const OutputWatch& before, const Sample& sample) {
  SessionExtra& extra = *step.session.extra;
  if (sample.window_closed && extra.slow_since == kNever) extra.slow_since = step.now;
  if (extra.slow_since == kNever) return;
  const bool making_room = sample.window > before.window + kBacklogBytes;
  if (sample.window_closed || making_room || (sample.advanced && sample.waiting > kBacklogBytes)) {
    const Duration limit = step.timing.write != kOff ? step.timing.write : Timeouts().write;
    extra.slow_until = sample.at + std::min(step.now - extra.slow_since, limit);
  } else if (step.now >= extra.slow_until) {
    extra.slow_since = kNever;
  }
}

}  // namespace

void Written(Step& step, Side to) {
  Session& session = step.session;
  if (!session.links[to].connected) return;
  session.links[to].unconfirmed = true;
  if (step.host.Buffered(to) != 0 && Waiting(session, to) == nullptr) {
    Take(step, to);
    Schedule(step);
  } else if (!session.output_check.set()) {
    session.output_check = step.now + FirstDelay(step.timing);
  }
}

Sample Take(Step& step, Side to) {
  Session& session = step.session;
  // Most looks find nothing, and follow nothing that needs the details.
  const bool followed = Waiting(session, to) != nullptr ||
                        (to == Side::kClient && (ClientSlow(step) || session.client().ping_owed ||
                                                 (session.extra && session.extra->ping_wait)));
  if (!followed && !step.host.OutputWaiting(to)) {
    session.links[to].unconfirmed = false;
    return {};
  }
  Sample sample{step.host.Progress(to)};
  session.links[to].unconfirmed = sample.waiting != 0;
  if (sample.waiting == 0 && !session.extra) return sample;

  OutputWatch& watch = session.Extra().sides[to].watch;
  sample.advanced = watch.active && sample.acknowledged != watch.acknowledged;
  sample.drained = sample.advanced && watch.waiting > kBacklogBytes;
  // Data that drains from a queue is data that moves.
  if (sample.drained) session.data = sample.at;
  if (to == Side::kClient) FollowSlowClient(step, watch, sample);
  watch = {.active = sample.waiting != 0,
           .window_closed = sample.window_closed,
           .window = sample.window,
           .acknowledged = sample.acknowledged,
           .waiting = sample.waiting,
           .progress_at = watch.active && !sample.advanced ? watch.progress_at : sample.at};
  return sample;
}

void Schedule(Step& step) {
  Session& session = step.session;
  const SessionExtra* extra = session.extra.get();
  Duration delay = kOff;
  if (session.client().unconfirmed || session.upstream().unconfirmed ||
      (extra != nullptr && extra->slow_since != kNever)) {
    delay = std::min<Duration>(FirstDelay(step.timing) / 2, seconds(1));
  }
  if (extra != nullptr && extra->ping_wait) {
    const Duration usual_time = step.timing.heartbeat - step.timing.interval;
    delay = std::min<Duration>({delay, usual_time / 16, seconds(1)});
  }
  session.output_check = After(step.now, std::max<Duration>(delay, milliseconds(1)));
}

const OutputWatch* Waiting(const Session& session, Side to) {
  if (!session.extra || !session.extra->sides[to].watch.active) return nullptr;
  return &session.extra->sides[to].watch;
}

TimePoint ClientDeadline(const Step& step, const OutputWatch& watch, TimePoint heard) {
  const Timing& timing = step.timing;
  const TimePoint usual = After(watch.progress_at, timing.write);
  if (!timing.write_is_default) return usual;
  const Duration silence =
      timing.heartbeat != kOff ? std::max(timing.write, timing.heartbeat) : timing.write;
  const TimePoint still_heard = heard > watch.progress_at ? After(heard, silence) : usual;
  return std::max(usual, std::min(still_heard, watch.progress_at + kWriteWhileHeard));
}

bool HeldUp(const Step& step, Side to) {
  const OutputWatch* watch = Waiting(step.session, to);
  return watch != nullptr && watch->window_closed && step.timing.write != kOff;
}

bool ClientSlow(const Step& step) {
  return step.session.extra && step.session.extra->slow_since != kNever;
}

}  // namespace idlegate::output_watch

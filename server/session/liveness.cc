#include "server/session/liveness.h"

#include <algorithm>
#include <string>
#include <utility>

#include "server/session/lifecycle.h"
#include "server/session/output.h"
#include "server/session/output_watch.h"
#include "server/session/pings.h"

namespace idlegate::liveness {
namespace {

void Consider(Verdict& first, TimePoint at, CloseReason reason) {
  if (at < first.at) first = {at, reason};
}

bool Unheard(const Session& session) { return session.unheard_since() != kNever; }

bool HeartbeatClockRuns(const Session& session) {
  return session.phase == Phase::kRunning && !Unheard(session) && !session.half_closed();
}

TimePoint NextPing(const Step& step, Side to) {
  const Session& session = step.session;
  if (to == Side::kUpstream) {
    const bool runs =
        session.phase == Phase::kRunning && session.upstream().connected && !session.half_closed();
    return runs ? session.upstream_sent.Plus(step.timing.upstream_interval) : kNever;
  }
  if (!HeartbeatClockRuns(session)) return kNever;
  return (session.asked.set() ? session.last_ping : session.heard).Plus(step.timing.interval);
}

// A client that is pinged has the usual time to answer, however late the ping.
TimePoint HeartbeatDeadline(const Step& step) {
  const Session& session = step.session;
  const Timing& timing = step.timing;
  const TimePoint deadline = session.heard.Plus(timing.heartbeat);
  if (timing.interval == kOff || deadline == kNever || !output::Accepts(step, Side::kClient)) {
    return deadline;
  }
  const TimePoint asked = session.asked.set() ? session.asked.time() : step.now;
  return std::max(deadline, After(asked, timing.heartbeat - timing.interval));
}

// The jitter comes from the id, so that it needs no room and survives a reload.
TimePoint LifetimeDeadline(const Step& step) {
  const Timing& timing = step.timing;
  if (timing.lifetime == kOff) return kNever;
  if (const auto& extra = step.session.extra; extra && extra->lifetime_from != kNever) {
    return After(extra->lifetime_from, timing.lifetime);
  }
  constexpr uint64_t kGoldenRatio = 0x9e37'79b9'7f4a'7c15;
  const double share = static_cast<double>(step.session.id * kGoldenRatio >> 11) / 0x1p53;
  const double jitter = static_cast<double>(timing.lifetime.count()) * timing.lifetime_jitter;
  return After(step.session.accepted.Plus(timing.lifetime),
               Duration(static_cast<int64_t>(std::min(jitter * share, 0x1p62))));
}

// An upstream that cannot write may well stop reading, through no fault of its own. It is its
// fault if the answers to its own pings are what fills the buffer.
bool UpstreamKeptWaiting(const Step& step) {
  return step.session.upstream().paused && step.host.InputWaiting(Side::kUpstream) &&
         step.host.Buffered(Side::kUpstream) < output::kReplyHighWater;
}

void ConsiderOutput(const Step& step, Verdict& first) {
  const Session& session = step.session;
  const Timing& timing = step.timing;
  const bool beats = HeartbeatClockRuns(session) && timing.heartbeat != kOff;
  const OutputWatch* client = output_watch::Waiting(session, Side::kClient);
  if (client != nullptr) {
    const TimePoint heard = session.heard.time();
    // A client whose bytes are left unread may be sending all the while.
    const bool may_speak = Unheard(session) && client->window_closed;
    TimePoint at = output_watch::ClientDeadline(step, *client, may_speak ? kNever : heard);
    if (beats) {
      // A client that neither sends nor acknowledges is the heartbeat's to judge.
      const bool silent = heard <= client->progress_at && !client->window_closed;
      at = std::max(at, silent ? HeartbeatDeadline(step)
                               : After(std::min(heard, client->progress_at), timing.heartbeat));
    }
    Consider(first, at, CloseReason::kWriteTimeout);
  }
  const OutputWatch* upstream = output_watch::Waiting(session, Side::kUpstream);
  if (upstream != nullptr && !UpstreamKeptWaiting(step)) {
    Consider(first, After(upstream->progress_at, timing.write), CloseReason::kUpstreamStalled);
  }
  const auto& wait = session.extra->ping_wait;
  if (beats && wait && wait->in_frame && !session.upstream().paused) {
    Consider(first, std::max(wait->limit, session.heard.Plus(timing.heartbeat)),
             CloseReason::kUpstreamStalled);
  }
}

void ConsiderRunning(const Step& step, Verdict& first) {
  const Session& session = step.session;
  const Timing& timing = step.timing;
  if (HeartbeatClockRuns(session)) {
    Consider(first, HeartbeatDeadline(step), CloseReason::kHeartbeatTimeout);
  }
  Consider(first, LifetimeDeadline(step), CloseReason::kLifetime);
  if (!session.half_closed() && !session.upstream().paused &&
      !output_watch::HeldUp(step, Side::kUpstream)) {
    Consider(first, After(session.upstream_asked(), timing.upstream),
             CloseReason::kUpstreamStalled);
  }
  if (Unheard(session)) return;
  if (!session.client().finished) {
    Consider(first, session.client_data.Plus(timing.client_idle), CloseReason::kIdleTimeout);
  }
  const bool dialling = session.upstream().attached && !session.upstream().connected;
  if (dialling || output_watch::HeldUp(step, Side::kClient) ||
      output_watch::HeldUp(step, Side::kUpstream)) {
    return;
  }
  Consider(first, session.data.Plus(timing.idle), CloseReason::kIdleTimeout);
  if (session.half_closed()) {
    Consider(first, session.data.Plus(timing.half_close),
             lifecycle::PeersReason(step, CloseReason::kClientClosed));
  }
}

constexpr Duration kLongestWaitForRoom = std::chrono::minutes(1);

// A shutdown first takes the messages that a client has sent. A stop ends that with its drain.
TimePoint OrderedClose(const Step& step) {
  const Session& session = step.session;
  const SessionExtra& extra = *session.extra;
  if (extra.close_reason != CloseReason::kShutdown || step.config.messages != Messages::kEvent ||
      session.phase != Phase::kRunning) {
    return extra.close_at;
  }
  if (session.awaits_room) return After(extra.close_at, kLongestWaitForRoom);
  return step.host.InputWaiting(Side::kClient) ? After(extra.close_at, step.timing.linger)
                                               : extra.close_at;
}

TimePoint ArrivalDeadline(const Session& session) {
  const bool arrived = session.dialled && (session.opened || !session.identity.empty());
  const bool to_come = session.phase == Phase::kRunning && !arrived && !session.client().finished;
  return to_come ? session.accepted.Plus(lifecycle::kProbeTime) : kNever;
}

// What the gateway was waiting for, where a timeout alone would not tell.
std::string Cause(const Step& step, CloseReason reason) {
  const Session& session = step.session;
  if (session.phase == Phase::kGreeting && reason == CloseReason::kHandshakeTimeout) {
    return "waiting for " + std::string(step.protocol.Awaited(true)) + ", after " +
           std::to_string(session.bytes_in) + " bytes";
  }
  const bool silence =
      reason == CloseReason::kHeartbeatTimeout || reason == CloseReason::kIdleTimeout;
  if (!silence || (session.partial_bytes == 0 && session.unfinished_bytes() == 0)) return {};
  return "waiting for " + std::string(step.protocol.Awaited(false));
}

void Shift(Stamp& stamp, Duration pause, TimePoint now) {
  if (stamp.set()) stamp = std::max(stamp.time(), std::min(stamp.time() + pause, now));
}

}  // namespace

void LookAtOutput(Step& step) {
  Session& session = step.session;
  if (session.upstream().unconfirmed) {
    const output_watch::Sample sample = output_watch::Take(step, Side::kUpstream);
    // The ping may have been at the end of that backlog.
    if (sample.drained && session.upstream_asked() != kNever) {
      session.extra->upstream_asked = sample.at;
    }
  }
  if (!session.client().attached) return;
  if (session.client().unconfirmed || output_watch::ClientSlow(step) ||
      (session.extra && session.extra->ping_wait)) {
    pings::FollowWait(step, output_watch::Take(step, Side::kClient));
  }
  output_watch::Schedule(step);
}

Verdict NextVerdict(const Step& step) {
  const Session& session = step.session;
  Verdict first;
  switch (session.phase) {
    case Phase::kTransport:
    case Phase::kGreeting:
      if (!Unheard(session)) {
        first = {session.heard.Plus(step.timing.handshake), CloseReason::kHandshakeTimeout};
      }
      break;
    case Phase::kAnswer:
    case Phase::kRefusing:
      if (session.upstream().connected && !session.upstream().paused) {
        first = {session.heard.Plus(step.timing.upstream), CloseReason::kUpstreamStalled};
      }
      break;
    case Phase::kRunning:
      ConsiderRunning(step, first);
      break;
    case Phase::kAuthorizing:
    case Phase::kClaiming:
      break;
    case Phase::kClosing:
      return first;
  }
  if (session.extra) {
    ConsiderOutput(step, first);
    Consider(first, OrderedClose(step), session.extra->close_reason);
  }
  return first;
}

TimePoint NextDeadline(const Step& step) {
  const Session& session = step.session;
  if (session.phase == Phase::kClosing) {
    return std::min(session.output_check.time(), session.extra->close_at);
  }
  return std::min({NextVerdict(step).at, session.output_check.time(), ArrivalDeadline(session),
                   NextPing(step, Side::kClient), NextPing(step, Side::kUpstream)});
}

void Check(Step& step) {
  Session& session = step.session;
  if (session.phase == Phase::kClosing) return;
  Verdict verdict = NextVerdict(step);
  if (step.now >= session.output_check.time() || (step.now >= verdict.at && session.extra)) {
    LookAtOutput(step);
    pings::ExcuseUpstream(step);
    verdict = NextVerdict(step);
  }
  if (step.now >= verdict.at) {
    if (verdict.reason == CloseReason::kHeartbeatTimeout ||
        verdict.reason == CloseReason::kIdleTimeout) {
      step.tally.reap_lateness = step.now - verdict.at;
    }
    return lifecycle::Close(step, {.reason = verdict.reason, .cause = Cause(step, verdict.reason)});
  }
  if (step.now >= ArrivalDeadline(session)) lifecycle::Arrive(step);
  for (const Side to : kSides) {
    if (step.now >= NextPing(step, to)) pings::Send(step, to);
  }
}

void Pause(Step& step, Side side) {
  step.session.links[side].paused = true;
  ++step.tally.pauses;
}

void Resume(Step& step, Side side) {
  Session& session = step.session;
  const bool upstream_waited = UpstreamKeptWaiting(step);
  session.links[side].paused = false;
  if (side == Side::kClient) return;
  // Its answer may be behind all that was left unread, so its clocks start afresh.
  if (session.upstream_asked() != kNever) session.extra->upstream_asked = step.now;
  if (session.phase == Phase::kRefusing) session.heard = step.now;
  if (!session.extra) return;
  if (upstream_waited) session.extra->sides[side].watch.progress_at = step.now;
  auto& wait = session.extra->ping_wait;
  if (wait && wait->in_frame) wait->limit = After(step.now, step.timing.write);
}

void FollowPause(Step& step) {
  Session& session = step.session;
  if (session.client().paused == Unheard(session)) return;
  if (session.client().paused) {
    const bool waiting = session.awaits_room || step.host.Unread(Side::kClient) != 0;
    if (waiting) session.Extra().paused_at = step.now;
    return;
  }
  const Duration pause = step.now - std::exchange(session.extra->paused_at, kNever);
  for (Stamp* stamp : {&session.heard, &session.data, &session.client_data, &session.asked}) {
    Shift(*stamp, pause, step.now);
  }
}

void CreditHandshake(Step& step, Duration lost) { Shift(step.session.heard, lost, step.now); }

}  // namespace idlegate::liveness

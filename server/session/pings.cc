#include "server/session/pings.h"

#include <algorithm>

#include "server/session/output.h"

namespace idlegate::pings {
namespace {

constexpr uint8_t kMaxUnanswered = 15;
// An unfinished frame renews a ping's wait each time the client has taken this much of it.
constexpr uint64_t kFrameProgress = 1024;

// The ping goes behind all that the client has been sent.
void BeginWait(Step& step) {
  Session& session = step.session;
  // In an echo the unfinished frame is the client's own, and earns it no time.
  const bool owed = session.client().ping_owed && step.config.relayed();
  if (session.extra) session.extra->ping_wait.reset();
  output::Flush(step);
  if (step.timing.heartbeat == kOff ||
      !(owed || session.client().unconfirmed || output_watch::ClientSlow(step))) {
    return;
  }
  const output_watch::Sample sample = output_watch::Take(step, Side::kClient);
  if (owed) {
    session.Extra().ping_wait = PingWait{.in_frame = true,
                                         .mark = sample.acknowledged,
                                         .limit = After(sample.at, step.timing.write)};
  } else if (sample.waiting > output_watch::kBacklogBytes || output_watch::ClientSlow(step)) {
    session.Extra().ping_wait = PingWait{.mark = sample.acknowledged + sample.waiting};
  } else {
    return;
  }
  output_watch::Schedule(step);
}

void WritePing(Step& step, Side to) {
  Session& session = step.session;
  Link& link = session.links[to];
  step.protocol.Ping(session.framing, to, step.output[to].Copied());
  if (link.unanswered_pings < kMaxUnanswered) ++link.unanswered_pings;
  if (to == Side::kClient) {
    session.last_ping = step.now;
    ++step.tally.heartbeats_out;
  } else if (session.upstream_asked() == kNever) {
    session.Extra().upstream_asked = step.now;
  }
}

// With `upstream_interval` each session pings, and answers for itself alone.
bool Probes(const Step& step) {
  return step.traits.probes_upstream && step.timing.upstream_interval == kOff &&
         step.timing.upstream != kOff;
}

}  // namespace

void Send(Step& step, Side to) {
  Session& session = step.session;
  Link& link = session.links[to];
  (to == Side::kClient ? session.last_ping : session.upstream_sent) = step.now;
  if (!output::Accepts(step, to)) return;
  // One ping is owed, however many intervals pass.
  link.ping_owed = link.boundary == Boundary::kMidFrame;
  if (to == Side::kClient && !session.asked.set()) {
    Asked(step);
    BeginWait(step);
  }
  if (!link.ping_owed) WritePing(step, to);
}

void SendOwed(Step& step, Side to) {
  Session& session = step.session;
  Link& link = session.links[to];
  if (!link.ping_owed) return;
  link.ping_owed = false;
  if (session.half_closed() || session.phase != Phase::kRunning || !output::Accepts(step, to)) {
    return;
  }
  if (to == Side::kClient && session.extra && session.extra->ping_wait &&
      session.extra->ping_wait->in_frame) {
    FollowWait(step, output_watch::Take(step, to));
    BeginWait(step);
  }
  WritePing(step, to);
}

void Asked(Step& step) {
  Session& session = step.session;
  // The loop's ordinary lateness is no stall, and does not move the verdict.
  const TimePoint due = session.heard.Plus(step.timing.interval);
  const Duration tolerance = std::min<Duration>(
      std::chrono::milliseconds(10), (step.timing.heartbeat - step.timing.interval) / 20);
  session.asked = step.now - due <= tolerance ? due : step.now;
}

void FollowWait(Step& step, const output_watch::Sample& sample) {
  Session& session = step.session;
  if (!session.extra || !session.extra->ping_wait) return;
  PingWait& wait = *session.extra->ping_wait;
  if (sample.waiting != 0 && !sample.advanced && !output_watch::HeldUp(step, Side::kClient)) {
    // It gets no time beyond the moment since which it has had something to acknowledge.
    const TimePoint since = output_watch::Waiting(session, Side::kClient)->progress_at;
    session.asked = std::max(session.asked.time(), since);
    return;
  }

  if (wait.in_frame) {
    if (sample.acknowledged >= wait.mark + kFrameProgress) {
      wait.mark = sample.acknowledged;
      wait.limit = After(sample.at, step.timing.write);
    }
  } else if (sample.acknowledged >= wait.mark) {
    // The client's host has the ping, but a slow reader may be far from it still.
    if (!wait.delivered) {
      wait.delivered = true;
      wait.limit = After(sample.at, step.timing.write);
      session.asked = sample.at;
    }
    if (!output_watch::ClientSlow(step) || step.now >= wait.limit) {
      session.extra->ping_wait.reset();
      return;
    }
  }
  session.asked = sample.at;
}

void ProbeUpstream(Step& step) {
  Session& session = step.session;
  const Link& upstream = session.upstream();
  if (!Probes(step) || session.phase != Phase::kRunning || session.half_closed() ||
      upstream.paused || session.upstream_asked() != kNever) {
    return;
  }
  const bool answers = step.protocol.UpstreamAnswersPings(session.framing);
  const UpstreamProbe probe = step.host.ProbeDue(answers);
  // Some handlers never read, and pings would pile up in front of them.
  const bool sampled = probe == UpstreamProbe::kSample && upstream.unanswered_pings != 0;
  if (probe == UpstreamProbe::kNone || sampled) return;
  Send(step, Side::kUpstream);
  if (probe == UpstreamProbe::kSample && session.extra) session.extra->upstream_asked = kNever;
}

void ExcuseUpstream(Step& step) {
  Session& session = step.session;
  const TimePoint asked = session.upstream_asked();
  if (!Probes(step) || step.now < After(asked, step.timing.upstream)) return;
  session.extra->upstream_asked =
      step.host.BackendSilentSince(asked, step.protocol.UpstreamAnswersPings(session.framing));
}

void UpstreamHeard(Step& step) {
  if (step.session.upstream_asked() == kNever) return;
  step.session.extra->upstream_asked = kNever;
  if (Probes(step)) step.host.BackendHeard();
}

void ClientHeard(Step& step) {
  Session& session = step.session;
  if (session.phase != Phase::kRunning) return;
  session.heard = step.now;
  session.asked = kNever;
  session.client().ping_owed = false;
  if (session.extra) session.extra->ping_wait.reset();
}

void Answered(Step& step, Side from) {
  Session& session = step.session;
  Link& link = session.links[from];
  if (link.unanswered_pings == 0) return;
  // With more than one ping out, the time of the one that was answered is not kept.
  if (--link.unanswered_pings != 0 || from != Side::kClient) return;
  // Having answered a ping that came after all data, it holds nothing unread.
  if (session.extra && session.data.time() <= session.last_ping.time())
    session.extra->slow_since = kNever;
  const Duration round_trip = std::max(step.now - session.last_ping.time(), Duration(1));
  step.tally.round_trip = round_trip;
  session.round_trip = RoughDuration::Of(round_trip);
}

}  // namespace idlegate::pings

// What is known of upstreams, and a session's way from one to the next, field by field.
#include "server/handoff/mapping.h"

namespace idlegate::handoff {

void Map(Mapper& mapper, wire::HostPort& wire, HostPort& where) {
  FIELD(host, where.host);
  FIELD(port, where.port);
}

void Map(Mapper& mapper, wire::NamedTime& wire, TimePoint& time) { FIELD(time, time); }

void Map(Mapper& mapper, wire::Backend::Fault& wire, Health::Fault& value) {
  using enum Health::Fault;
  using Wire = wire::Backend;
  MapEnum(mapper, "the fault of a backend", wire, value,
          {{Wire::UNREACHABLE, kUnreachable},
           {Wire::BAD_ANSWER, kBadAnswer},
           {Wire::FAILED_CHECK, kFailedCheck}});
}

void Map(Mapper& mapper, wire::Backend& wire, UpstreamPool::State::Backend& backend) {
  Health::State& health = backend.health;
  FIELD(upstream, backend.upstream);
  FIELD(address, backend.address);
  FIELD(since, BoundedTime{health.since});
  FIELD(cause, health.cause);
  FIELD(fault, health.fault);
  FIELD(down, health.down);
  FIELD(probes_see_fault, health.probes_see_fault);
  FIELD(ever_served, health.ever_served);
  FIELD(failures, health.failures);
  FIELD(failed_at, BoundedTime{health.failed_at});
  FIELD(retry_at, health.retry_at);
}

void Map(Mapper& mapper, wire::Pool& wire, PoolSnapshot& pool) {
  FIELD(name, pool.name);
  FIELD(listen, pool.listen);
  FIELD(backends, pool.state.backends);
  FIELD(draining, pool.state.draining);
  FIELD(route, pool.route);
}

void Map(Mapper& mapper, wire::Journal::Write& wire, Replay::Write& write) {
  FIELD(frames, write.frames);
  FIELD(size, write.wire);
}

void Map(Mapper& mapper, wire::Journal& wire, Replay::Journal& journal) {
  FIELD(frames, journal.frames);
  FIELD(headless, journal.headless);
  FIELD(sent, journal.sent);
  FIELD(writes, journal.writes);
  FIELD(pruned_at, BoundedTime{journal.pruned_at});
  FIELD(size_when_pruned, journal.size_when_pruned);
  FIELD(unanswered_ping, journal.unanswered_ping);
  FIELD(swallowed, journal.swallowed);
}

void Map(Mapper& mapper, wire::Outage::Stage& wire, Reconnection::Stage& value) {
  using enum Reconnection::Stage;
  using Wire = wire::Outage;
  MapEnum(mapper, "the stage of an outage", wire, value,
          {{Wire::LEAVING, kLeaving},
           {Wire::PARTING, kParting},
           {Wire::JUDGING, kJudging},
           {Wire::RESTING, kResting},
           {Wire::QUEUED, kQueued},
           {Wire::DIALLING, kDialling},
           {Wire::GREETING, kGreeting},
           {Wire::LOGGING_IN, kLoggingIn},
           {Wire::RESUMED, kResumed}});
}

void Map(Mapper& mapper, wire::Outage::End& wire, StreamEnd& value) {
  using enum StreamEnd;
  using Wire = wire::Outage;
  MapEnum(mapper, "the end of a stream", wire, value,
          {{Wire::CLEAN, kClean},
           {Wire::RESET, kReset},
           {Wire::UNREACHABLE, kUnreachable},
           {Wire::GARBLED, kGarbled}});
}

void Map(Mapper& mapper, wire::Outage& wire, Reconnection::Outage& outage) {
  FIELD(stage, outage.stage);
  FIELD(began, BoundedTime{outage.began});
  FIELD(since, BoundedTime{outage.since});
  FIELD(lost_at, outage.lost_at);
  FIELD(turn_taken_at, outage.turn_taken_at);
  FIELD(from, outage.from);
  FIELD(reason, outage.reason);
  FIELD(clean, outage.clean);
  FIELD(urgent, outage.urgent);
  FIELD(attempts, outage.attempts);
  FIELD(mass_ends, outage.mass_ends);
  FIELD(ended_by, outage.ended_by);
  FIELD(end, outage.end);
  FIELD(suspect, outage.suspect);
  FIELD(clients_last_frame, outage.last_frame[Side::kClient]);
  FIELD(upstreams_last_frame, outage.last_frame[Side::kUpstream]);
  FIELD(login_sent, outage.login_sent);
  FIELD(login_before, outage.login_before);
}

void Map(Mapper& mapper, wire::Reconnection& wire, Reconnection::State& state) {
  Replay::State replay = std::move(state.replay).Release();
  FIELD(opening, replay.opening);
  FIELD(journal, replay.journal);
  FIELD(preamble_size, replay.preamble_size);
  FIELD(greeting_size, replay.greeting_size);
  FIELD(login_frames, replay.login_frames);
  FIELD(answers_passed, replay.answers_passed);
  FIELD(answers_to_swallow, replay.answers_to_swallow);
  BIT_FIELD(skipping, replay.skipping);
  BIT_FIELD(awaits_reply, replay.awaits_reply);
  BIT_FIELD(lacks_opening, replay.lacks_opening);
  BIT_FIELD(stops_at_boundaries, replay.stops_at_boundaries);
  BIT_FIELD(answered_otherwise, replay.answered_otherwise);
  state.replay = Replay(std::move(replay));
  FIELD(outage, state.outage);
  FIELD(on_trial_until, state.on_trial_until);
}

}  // namespace idlegate::handoff

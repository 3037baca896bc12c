// A session on its way to another process.
#include "config/names.h"
#include "server/handoff/fields.h"
#include "server/handoff/format1_framing.h"

namespace idlegate::handoff {

void Fields(Archive& archive, Address& address) {
  archive.Raw(address.ip);
  archive(address.port);
}

void Fields(Archive& archive, Identity& identity) {
  std::string text(identity.text());
  archive(text);
  if (archive.reading()) identity = Identity(text);
}

// By name, as the names are what stays fixed.
void Fields(Archive& archive, CloseReason& reason) {
  std::string name(Name(reason));
  archive(name);
  const auto* found = std::ranges::find(kCloseReasonNames, name);
  if (found == kCloseReasonNames.end()) throw Error("a close reason is unknown");
  reason = static_cast<CloseReason>(found - kCloseReasonNames.begin());
}

void Fields(Archive& archive, Stamp& stamp) {
  TimePoint time = stamp.time();
  archive(time);
  if (time < TimePoint()) throw Error("a time lies before the boot");
  stamp = time;
}

// Format 1 has the client's `count` and `word` here. A `word` too large for it announces tags.
void Fields(Archive& archive, ProtocolState& state,
            const std::shared_ptr<const ListenerConfig>& listener) {
  constexpr uint64_t kTagsFollow = uint64_t{UINT32_MAX} + 1;
  const auto protocol = Protocol::For(listener);
  SavedState saved = protocol->Save(state);
  const uint64_t count = archive.Number(0);
  if (const uint64_t word = archive.Number(kTagsFollow, kTagsFollow); word == kTagsFollow) {
    std::vector<std::pair<uint32_t, uint64_t>> numbers(saved.begin(), saved.end());
    archive(numbers);
    saved = {numbers.begin(), numbers.end()};
  } else {
    Format1Framer client{count, static_cast<uint32_t>(word)};
    Format1Framer upstream;
    archive.Raw(client.flags);
    archive(upstream.count, upstream.word);
    archive.Raw(upstream.flags);
    saved = TagFormat1Framing(ConfigName(listener->protocol), {{client, upstream}});
  }
  if (!archive.reading()) return;
  const std::optional<ProtocolState> restored = protocol->Restore(saved);
  if (!restored) throw Error("a framer's state is impossible");
  state = *restored;
}

void Fields(Archive& archive, Link& link) {
  Boundary boundary = link.boundary;
  archive.Choice(boundary, {Boundary::kMidFrame, Boundary::kFrame, Boundary::kMessage});
  link.boundary = boundary;
  link.attached = archive.Flag(link.attached);
  link.connected = archive.Flag(link.connected);
  link.finished = archive.Flag(link.finished);
  link.sealed = archive.Flag(link.sealed);
  link.fin_sent = archive.Flag(link.fin_sent);
  link.gone = archive.Flag(link.gone);
  link.told_last = archive.Flag(link.told_last);
  link.paused = archive.Flag(link.paused);
  link.unconfirmed = archive.Flag(link.unconfirmed);
  link.ping_owed = archive.Flag(link.ping_owed);
  link.unanswered_pings = archive.Number(link.unanswered_pings, 15) & 15;
}

void Fields(Archive& archive, SessionState& state,
            const std::shared_ptr<const ListenerConfig>& listener) {
  using enum Phase;
  Phase phase = state.phase;
  SessionId id = state.id;
  Duration round_trip = state.round_trip.value();
  archive.Choice(phase, {kTransport, kGreeting, kAuthorizing, kAnswer, kRefusing, kClaiming,
                         kRunning, kClosing});
  archive(id, state.bytes_in, state.bytes_out);
  Fields(archive, state.framing, listener);
  archive(round_trip, state.address, state.links);
  state.phase = phase;
  state.id = id & SessionState::kMaxId;
  state.round_trip = RoughDuration::Of(std::min<Duration>(round_trip, std::chrono::hours(24)));
  archive(state.accepted, state.heard, state.data, state.client_data, state.last_ping, state.asked,
          state.upstream_sent, state.output_check);
  state.partial_bytes = archive.Number(uint64_t{state.partial_bytes}, 1023) & 1023;
  state.spoke = archive.Flag(state.spoke);
  state.opened = archive.Flag(state.opened);
  state.dialled = archive.Flag(state.dialled);
  state.client_finished_first = archive.Flag(state.client_finished_first);
  state.awaits_room = archive.Flag(state.awaits_room);
  state.owes_farewell = archive.Flag(state.owes_farewell);
}

void Fields(Archive& archive, OutputWatch& watch) {
  archive(watch.active, watch.window_closed, watch.window, watch.acknowledged, watch.waiting,
          watch.progress_at);
}

void Fields(Archive& archive, PingWait& wait) {
  archive(wait.in_frame, wait.delivered, wait.mark, wait.limit);
}

// Without `cause`: only a refusal has one, and a refusal is not kept.
void Fields(Archive& archive, Opening& opening) {
  using enum Opening::Status;
  archive.Choice(opening.status, {kNeedMore, kPass, kAccepted, kRefused, kProbe});
  archive(opening.size, opening.reason, opening.to_client, opening.to_upstream, opening.identity,
          opening.address, opening.frame, opening.fields, opening.headers);
}

void Fields(Archive& archive, SessionExtra::Side& side) {
  archive(side.held, side.at_frame, side.at_message, side.watch, side.cut, side.release_after);
}

void Fields(Archive& archive, SessionExtra& extra) {
  archive.Choice(extra.fault, {Fault::kNone, Fault::kMalformed, Fault::kBadText, Fault::kTooBig});
  archive(extra.sides, extra.message, extra.opening, extra.overrides, extra.ping_wait,
          extra.slow_since, extra.slow_until, extra.upstream_asked, extra.paused_at, extra.close_at,
          extra.close_reason);
}

void Fields(Archive& archive, SessionSnapshot::Socket& socket) {
  archive.Descriptor(socket.fd);
  archive.Choice(socket.broken,
                 {Break::kNone, Break::kAfterFin, Break::kReset, Break::kUnreachable});
  archive(socket.unsent, socket.fin_wanted);
}

void Fields(Archive& archive, SessionSnapshot& session) {
  archive(session.listener);
  Fields(archive, session.state, session.listener);
  archive(session.extra, session.identity, session.sockets, session.upstream, session.dialling,
          session.awaits_proxy_header, session.address_admitted, session.proxy_header,
          session.destination);
}

}  // namespace idlegate::handoff

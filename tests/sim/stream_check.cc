#include "tests/sim/stream_check.h"

namespace idlegate::sim {

using enum CloseReason;
using StreamEnd = FakeSocket::End;

const Peer* StreamCheck::SourceFor(Side to) const {
  return record_.peers[record_.config.relayed() ? Other(to) : to].get();
}

void StreamCheck::Check() {
  for (const Side side : kSides) CheckData(side);
  const Peer* upstream = record_.upstream();
  if (!record_.denied || upstream == nullptr) return;
  Expect(record_.script.dialect.manners().server_first && upstream->got.empty() &&
             upstream->got_part.empty(),
         "a denied client reached the upstream");
}

void StreamCheck::CheckData(Side to) {
  const Peer* peer = record_.peers[to].get();
  if (peer == nullptr) return;
  const Script& script = record_.script;
  Expect(!peer->got_foreign_pong, "a pong answered no ping");
  Expect(
      !peer->got_foreign_ping || script.forwards || (script.passes_pings && to == Side::kUpstream),
      "a ping crossed the gateway");
  if (script.publishes && script.dialect.manners().acknowledges) return;
  if (peer->got.size() == compared_[to]) return;
  const Peer* source = SourceFor(to);
  Expect(source != nullptr && !script.publishes, "data came from nowhere");
  const std::string_view sent = record_.config.relayed() ? source->begun : source->begun_echo;
  const std::string_view fresh = std::string_view(peer->got).substr(compared_[to]);
  Expect(sent.substr(compared_[to]).starts_with(fresh), "the data is not what was sent");
  compared_[to] = peer->got.size();
}

void StreamCheck::CheckEnding(Side to) const {
  const Peer* peer = record_.peers[to].get();
  const Peer* source = SourceFor(to);
  if (peer == nullptr || !peer->ready || !peer->habits.takes_everything()) return;
  Expect(peer->end != StreamEnd::kOpen, "a peer was never told of the end");
  Expect(peer->end != StreamEnd::kFin || peer->got_part.empty(), "a cut frame ended cleanly");
  if (source == nullptr || record_.script.publishes || !record_.EndedByPeers()) return;

  if (source->reset && !source->finishing && !peer->finishing) {
    Expect(peer->end == StreamEnd::kReset, "a reset came through as a clean end");
  }
  // `timeouts.write` bounds the flush to a backend that is frozen.
  if (to == Side::kUpstream &&
      record_.circumstances.frozen.Touch(record_.connected_at, peer->socket.ended_at)) {
    return;
  }
  // All that the source sent is owed, unless `timeouts.half_close` ended the session before it did.
  const bool whole = source->finished_at <= record_.closed_at;
  const bool cut = record_.reason == (source == &record_.client() ? kClientReset : kUpstreamReset);
  if (!whole && !cut) return;
  const std::string& sent = record_.config.relayed() ? source->sent : source->begun_echo;
  Expect(peer->got.size() >= sent.size(), "bytes were lost");
  Expect(!whole || source->socket.dead || peer->end == StreamEnd::kFin, "a whole stream was reset");
}

void StreamCheck::CheckAtEnd() const {
  for (const Side side : kSides) CheckEnding(side);
  if (!record_.script.publishes || !record_.EndedByPeers()) return;
  const Peer& client = record_.client();
  const size_t owed =
      record_.reason == kClientClosed ? client.begun_bodies.size() : client.sent_messages;
  Expect(record_.messages == owed, "a message was lost");
}

}  // namespace idlegate::sim

#include "tests/sim/backends.h"

#include <cerrno>

namespace idlegate::sim::backends {
namespace {

void Answer(FakeNetwork& network, Record& record, FakeSocket& socket) {
  const Circumstances& circumstances = record.circumstances;
  if (socket.closed || circumstances.black_holed.Hold(network.now)) return;
  if (socket.peer_address.port == kRefusingPort || circumstances.refusing.Hold(network.now)) {
    return socket.Fail(ECONNREFUSED);
  }
  Expect(!record.Served(), "a second upstream was dialled");
  socket.connecting = false;
  socket.Wake();
  std::unique_ptr<TlsChannel> tls;
  if (record.script.upstream_tls) {
    static const auto context =
        TlsContext::ForClients({CertificatePath(), CertificatePath()}, TlsContext::NewTicketKeys());
    tls = std::make_unique<TlsChannel>(*context);
  }
  record.reached_at = network.now;
  record.peers[Side::kUpstream] =
      std::make_unique<Peer>(network, socket, Side::kUpstream, record.visit.dialect,
                             record.visit.habits[Side::kUpstream], std::move(tls), "");
}

}  // namespace

void Dialled(FakeNetwork& network, Agenda& agenda, Record& record, FakeSocket& socket) {
  record.dialled = &socket;
  record.dialled_at = network.now;
  agenda.At(network.now + record.visit.connect_delay, [&] { Answer(network, record, socket); });
}

void Greeted(const Record& record) {
  if (!record.script.dialect.manners().broker) return;
  for (const Record* other : record.namesakes) {
    Peer* session = other->peers[Side::kUpstream].get();
    if (session != nullptr && session->ready && !session->socket.closed) session->Dismiss();
  }
}

bool ShowsFreeze(const Record& record, TimePoint now) {
  // The gateway follows only one such ping a second with its own.
  constexpr Duration kProbeEvery = std::chrono::seconds(1);
  const Spans& frozen = record.circumstances.frozen;
  if (!frozen.Hold(now) || now < frozen.start() + kProbeEvery ||
      record.circumstances.freeze_shown_at >= frozen.start()) {
    return false;
  }
  const Peer* backend = record.upstream();
  return backend != nullptr && backend->answered_ping && !backend->finishing && record.visit.calm &&
         record.Present() && !record.client().pings_out.empty() &&
         record.client().pings_out.back() == now;
}

}  // namespace idlegate::sim::backends

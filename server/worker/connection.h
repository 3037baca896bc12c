// A session with its sockets and its one timer node.
#pragma once

#include <idlegate/timer.h>

#include "server/session/session.h"
#include "server/transport/transport.h"
#include "server/worker/bindings.h"

namespace idlegate {

// Which of the limits on addresses count a connection. Behind a load balancer they wait until the
// client's own address is known.
enum class AddressCount : uint8_t { kNone, kShare, kShareAndLimit };

struct Connection : TimerNode {
  // One bit for each container of the worker that holds the connection. Only that container sets
  // it.
  enum Membership : uint8_t {
    kReady = 1 << 0,
    kHandshakes = 1 << 1,
    kSenders = 1 << 2,
    kLastSenders = 1 << 3,
    kAwaitingMemory = 1 << 4,
    kAwaitingOverdraft = 1 << 5,
    kMemoryHolders = 1 << 6,
    kStaying = 1 << 7,  // In the old process, in the takeover under way.
  };

  Connection(void (*on_timer)(TimerNode&), Session::State state)
      : TimerNode(on_timer), session(std::move(state)) {}

  [[nodiscard]] bool In(Membership container) const { return (memberships & container) != 0; }
  void Set(Membership container, bool in) {
    memberships = static_cast<uint8_t>(in ? memberships | container : memberships & ~container);
  }

  [[nodiscard]] const Listener& listener() const { return *binding->listener; }
  [[nodiscard]] UpstreamPool& pool() const { return *binding->route.pool; }
  // It is past the PROXY header and TLS of a listener with routes, and has none of them yet.
  [[nodiscard]] bool AwaitsRoute() const {
    const ListenerConfig& config = binding->policy.config();
    if (!config.routed || session.lifecycle().closing()) return false;
    const TlsChannel* tls = transport.tls(Side::kClient);
    return !transport.awaits_proxy_header() && (tls != nullptr ? tls->established() : !config.tls);
  }
  [[nodiscard]] bool HoldsOutput() const {
    return transport.Buffered(Side::kClient) + transport.Buffered(Side::kUpstream) != 0;
  }
  // Its opening and its journal, for `reconnect`.
  [[nodiscard]] int64_t KeptBytes() const {
    return session.replay() ? static_cast<int64_t>(session.replay()->memory()) : 0;
  }
  // The frames for the client that other connections may hold too. Each stays whole until its
  // last byte has gone.
  [[nodiscard]] std::vector<std::shared_ptr<const SharedBytes>> SharedFrames() const {
    std::vector<std::shared_ptr<const SharedBytes>> frames;
    for (const SharedQueue* queue : {transport.shared_unsent(), session.relay().sent_messages()}) {
      if (queue == nullptr) continue;
      for (auto& [bytes, frame] : queue->Runs()) {
        if (frame) frames.push_back(std::move(frame));
      }
    }
    return frames;
  }
  // Empty, or the rule that the session breaks, alone or together with its transport.
  [[nodiscard]] std::string_view BrokenInvariant() const {
    const Lifecycle& state = session.lifecycle();
    if (transport.dialling() != (state.upstream().link == Link::kDialling)) {
      return "session and transport disagree about a dial";
    }
    for (const Side side : kSides) {
      const Link link = state[side].link;
      if (link != Link::kDialling && (link == Link::kConnected) != transport.socket(side).open()) {
        return "session and transport disagree about a socket";
      }
    }
    const ListenerConfig& config = *binding->route.config;
    const bool past_transport = state.phase() > Phase::kTransport && !state.closing();
    if ((config.tls && past_transport && !transport.tls(Side::kClient)) ||
        (config.upstream_tls && state.upstream().connected() && !transport.tls(Side::kUpstream))) {
      return "a side has lost its TLS";
    }
    if (config.routed && past_transport) return "a session has no route";
    if (session.may_reconnect() && !config.reconnect) return "a session reconnects unasked";
    if (state.upstream().connected() && !backend) return "an upstream has no backend";
    if (state.upstream().attached() && !binding->route.pool) return "an upstream has no pool";
    return session.BrokenInvariant();
  }

  Session session;
  Transport transport;
  Binding* binding = nullptr;
  uint32_t position : 26 = 0;  // In the table's order.
  AddressCount address_count : 2 = AddressCount::kNone;
  UpstreamPool::Lease backend;
  uint8_t memberships = 0;
};

// With its share of the table and the timer, an idle session must stay within 256 bytes.
static_assert(sizeof(Connection) <= 216);

}  // namespace idlegate

// The messages of the takeover and those that follow it, field by field.
#include "config/listener_settings.h"
#include "server/handoff/mapping.h"
#include "server/protocol/protocols.h"

namespace idlegate::handoff {

void Map(Mapper& mapper, wire::SessionEvent::Type& wire, SessionEvent::Type& type) {
  using enum SessionEvent::Type;
  using Wire = wire::SessionEvent;
  MapEnum(mapper, "the event type", wire, type,
          {{Wire::OPEN, kOpen},
           {Wire::MESSAGE, kMessage},
           {Wire::CLIENT_FINISHED, kClientFinished},
           {Wire::CLOSE, kClose},
           {Wire::CLAIM_DROPPED, kClaimDropped},
           {Wire::RECONNECT, kReconnect}});
}

void Map(Mapper& mapper, wire::Move& wire, Move& move) {
  FIELD(from, move.from);
  FIELD(to, move.to);
  FIELD(clean, move.clean);
}

void Map(Mapper& mapper, wire::SessionEvent& wire, SessionEvent& event) {
  FIELD(type, event.type);
  FIELD(session, event.session);
  FIELD(identity, event.identity);
  if (event.type == SessionEvent::Type::kClaimDropped) return;
  FIELD(listener, event.listener);
  FIELD(reason, event.reason);
  FIELD(address, event.address);
  FIELD(time, event.time);
  FIELD(duration, event.duration);
  FIELD(bytes_in, event.bytes_in);
  FIELD(bytes_out, event.bytes_out);
  FIELD(payload, event.payload);
  FIELD(move, event.move);
  Require(event.move || event.type != SessionEvent::Type::kReconnect, "a reconnect lacks its move");
  Require(event.listener != nullptr, "an event lacks its listener");
}

void Map(Mapper& mapper, wire::ListeningSocket& wire, ListeningSocket& socket) {
  FIELD(name, socket.name);
  FIELD(host, socket.listen.host);
  FIELD(port, socket.listen.port);
  FIELD(fd, Descriptor{socket.fd});
}

void Map(Mapper& mapper, wire::RetiredTicketKey& wire, TicketKeys::Retired& key) {
  FIELD(secret, key.secret);
  FIELD(until, key.until);
}

void Map(Mapper& mapper, wire::Offer& wire, Offer& offer) {
  FIELD(now, offer.now);
  FIELD(connections, offer.connections);
  FIELD(ticket_keys, offer.ticket_keys.current);
  FIELD(ticket_keys_since, offer.ticket_keys.since);
  FIELD(retired_ticket_keys, offer.ticket_keys.retired);
  FIELD(listeners, offer.listeners);
  FIELD(admin, offer.admin);
  FIELD(handoff_fd, Descriptor{offer.handoff_fd});
  FIELD(history, offer.history);
}

void Map(Mapper& mapper, wire::State& wire, State& state) {
  FIELD(next_id, state.next_id);
  FIELD(owed, state.owed);
  FIELD(events, state.events);
  FIELD(close_reasons, state.close_reasons);
  FIELD(pools, state.pools);
  for (const SessionSnapshot& session : state.sessions) mapper.PlaceOf(session.listener);
}

void Map(Mapper& mapper, wire::Events& wire, Events& batch) { FIELD(events, batch.events); }

void Map(Mapper& mapper, wire::SinksFull& wire, SinksFull& sinks) {
  FIELD(full, sinks.full);
  FIELD(full_for_last, sinks.full_for_last);
}

void Map(Mapper& mapper, wire::DrainOrder& wire, DrainOrder& order) { FIELD(over, order.over); }

void Map(Mapper& mapper, wire::Listener& wire, ListenerPtr& listener) {
  ListenerSettings settings;
  if (!mapper.reading) settings = SaveListener(*listener);
  FIELD(settings, settings);
  try {
    if (mapper.reading)
      listener = std::make_shared<ListenerConfig>(RestoreListener(settings, Protocols()));
  } catch (const std::runtime_error& error) {
    throw UnknownValue(error);
  }
}

// One alternative of a Message.
template <typename Kind>
struct As {
  Message& message;
};

template <typename Kind>
bool IsEmpty(const As<Kind>& as) {
  return !std::holds_alternative<Kind>(as.message);
}

template <typename Wire, typename Kind>
void Map(Mapper& mapper, Wire& wire, As<Kind> as) {
  if (mapper.reading) as.message = Kind{};
  if constexpr (!std::is_empty_v<Kind>) Map(mapper, wire, std::get<Kind>(as.message));
}

void Map(Mapper& mapper, wire::Message& wire, Message& message) {
  if (mapper.reading) {
    if (wire.kind_case() == wire::Message::KIND_NOT_SET) throw UnknownValue("a message");
    FIELD(listeners, mapper.listeners);
  }
  FIELD(offer, As<Offer>{message});
  FIELD(prepared, As<Prepared>{message});
  FIELD(state, As<State>{message});
  FIELD(holding, As<Holding>{message});
  FIELD(commit, As<Commit>{message});
  FIELD(events, As<Events>{message});
  FIELD(sinks_full, As<SinksFull>{message});
  FIELD(drain_order, As<DrainOrder>{message});
  if (!mapper.reading) FIELD(listeners, mapper.listeners);
}

}  // namespace idlegate::handoff

// The messages of the takeover and of the link that follows it, field by field.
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
           {Wire::CLAIM_DROPPED, kClaimDropped}});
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

void Map(Mapper& mapper, wire::Predecessor& wire, PredecessorState& state) {
  FIELD(fd, Descriptor{state.fd});
  FIELD(version, state.version);
  FIELD(unread, state.unread);
  FIELD(unsent, state.unsent);
  FIELD(last_call, state.last_call);
  FIELD(owed, state.owed);
  if (state.version < kFirstVersion || state.version > kFormatVersion) {
    throw UnknownValue("the handoff format " + std::to_string(state.version));
  }
}

void Map(Mapper& mapper, wire::State& wire, State& state) {
  FIELD(next_id, state.next_id);
  FIELD(owed, state.owed);
  FIELD(predecessors, state.predecessors);
  FIELD(events, state.events);
  FIELD(close_reasons, state.close_reasons);
  for (const SessionSnapshot& session : state.sessions) mapper.PlaceOf(session.listener);
}

void Map(Mapper& mapper, wire::Events& wire, Events& batch) { FIELD(events, batch.events); }

void Map(Mapper& mapper, wire::ClaimCall& wire, ClaimCall& claim) {
  FIELD(session, claim.session);
  FIELD(identity, claim.identity);
}

void Map(Mapper& mapper, wire::ClaimAnswer& wire, ClaimAnswer& answer) {
  FIELD(session, answer.session);
  FIELD(granted, answer.granted);
}

void Map(Mapper& mapper, wire::SinksFull& wire, SinksFull& sinks) { FIELD(full, sinks.full); }

void Map(Mapper& mapper, wire::DrainOrder& wire, DrainOrder& order) { FIELD(over, order.over); }

void Map(Mapper& mapper, wire::SessionInfo& wire, SessionInfo& info) {
  FIELD(id, info.id);
  FIELD(listener, info.listener);
  FIELD(address, info.address);
  FIELD(identity, info.identity);
  FIELD(upstream, info.upstream);
  FIELD(age, info.age);
  FIELD(since_heard, info.since_heard);
  FIELD(since_data, info.since_data);
  FIELD(bytes_in, info.bytes_in);
  FIELD(bytes_out, info.bytes_out);
  FIELD(round_trip, info.round_trip);
  FIELD(time_left, info.time_left);
  FIELD(deadline_reason, info.deadline_reason);
  FIELD(overrides, info.overrides);
  Require(info.listener != nullptr, "a session lacks its listener");
}

void Map(Mapper& mapper, wire::ListCall& wire, ListCall& list) {
  FIELD(call, list.call);
  FIELD(listener, list.query.listener);
  FIELD(identity, list.query.identity);
  FIELD(address, list.query.address);
  FIELD(after, list.query.after);
  FIELD(limit, list.query.limit);
}

void Map(Mapper& mapper, wire::ListAnswer& wire, ListAnswer& answer) {
  FIELD(call, answer.call);
  FIELD(sessions, answer.page.sessions);
  FIELD(more, answer.page.more);
}

void Map(Mapper& mapper, wire::CommandCall::Kind& wire, SessionCommand::Kind& kind) {
  using enum SessionCommand::Kind;
  using Wire = wire::CommandCall;
  MapEnum(mapper, "the command", wire, kind,
          {{Wire::SHOW, kShow},
           {Wire::OVERRIDE, kOverride},
           {Wire::CLOSE, kClose},
           {Wire::TOUCH, kTouch},
           {Wire::SEND, kSend}});
}

void Map(Mapper& mapper, wire::CommandCall& wire, CommandCall& order) {
  FIELD(call, order.call);
  FIELD(kind, order.command.kind);
  FIELD(session, order.command.session);
  FIELD(timeouts, order.command.timeouts);
  FIELD(reason, order.command.reason);
  FIELD(after, order.command.after);
  FIELD(body, order.command.body);
}

void Map(Mapper& mapper, wire::CommandAnswer::Status& wire, CommandResult::Status& status) {
  using enum CommandResult::Status;
  using Wire = wire::CommandAnswer;
  MapEnum(mapper, "the outcome", wire, status,
          {{Wire::DONE, kDone},
           {Wire::NOT_FOUND, kNotFound},
           {Wire::REFUSED, kRefused},
           {Wire::BUSY, kBusy}});
}

void Map(Mapper& mapper, wire::CommandAnswer& wire, CommandAnswer& answer) {
  FIELD(call, answer.call);
  FIELD(status, answer.result.status);
  FIELD(cause, answer.result.cause);
  if (answer.result.status != CommandResult::Status::kDone) return;
  FIELD(session, answer.result.session);
  Require(answer.result.session.listener != nullptr, "an answer lacks its session");
}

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
  FIELD(claim_call, As<ClaimCall>{message});
  FIELD(claim_answer, As<ClaimAnswer>{message});
  FIELD(sinks_full, As<SinksFull>{message});
  FIELD(drain_order, As<DrainOrder>{message});
  FIELD(list_call, As<ListCall>{message});
  FIELD(list_answer, As<ListAnswer>{message});
  FIELD(command_call, As<CommandCall>{message});
  FIELD(command_answer, As<CommandAnswer>{message});
  if (!mapper.reading) FIELD(listeners, mapper.listeners);
}

}  // namespace idlegate::handoff

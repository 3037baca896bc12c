#include "server/worker/connection_host.h"

namespace idlegate {
namespace {

// A long read of short messages is published in parts, so that the sinks can push back in time.
constexpr size_t kMaxUnpublishedEvents = 64;

// Runs `task` on the worker, from any thread, if the worker is still there.
template <typename Task>
void PostIfAlive(const std::weak_ptr<EventLoop>& loop, Task task) {
  if (const auto alive = loop.lock()) alive->Post(std::move(task));
}

}  // namespace

void NoteRefusal(Context& context, Binding& binding, const Address& address, Refusal refusal) {
  static constexpr auto kCauses = std::to_array<std::string_view>(
      {"limits.connections is reached", "limits.per_address is reached",
       "limits.accept_rate is reached", "limits.allow or limits.deny keeps its address out",
       "it is not in proxy_protocol.accept_from", "the descriptor limit is reached"});
  static_assert(kCauses.size() == kRefusalNames.size());
  const auto index = static_cast<size_t>(refusal);
  binding.stats.refusals[index].Add();
  context.refusal_log.Warn(context.kernel.Now(), [&] {
    return binding.config().name + ": refused " + address.ToString() + ": " +
           std::string(kCauses[index]);
  });
}

bool PassesAddressLimits(Context& context, Binding& binding, const Address& address) {
  const LimitsConfig& limits = binding.config().limits;
  const bool allowed = Gate::Allows(limits, address);
  if (allowed && (!limits.per_address ||
                  binding.listener->port->gate.EnterAddress(address, *limits.per_address))) {
    return true;
  }
  NoteRefusal(context, binding, address, allowed ? Refusal::kPerAddress : Refusal::kAddress);
  return false;
}

bool ConnectionHost::InputWaiting(Side from) const {
  return connection_.flags[from].readable && connection_.session.links[from].connected &&
         !connection_.session.links[from].finished;
}

void ConnectionHost::Release(Side side, bool reset) {
  const bool upstream = side == Side::kUpstream;
  const bool deferred = defer_closes_ && (upstream || !reset);
  // Sending the FIN is only half of what a close costs.
  if (deferred && !upstream) channel(side).SendWantedFin();
  channel(side).Close(reset, deferred);
  if (upstream && connection_.wire) connection_.wire->dialling.reset();
}

void ConnectionHost::Dial() {
  Wire& wire = connection_.OwnWire();
  wire.dialling = Dialling{.began = context_.kernel.Now()};
  if (connection_.binding().config().proxy_protocol.send != ProxyVersion::kOff &&
      !wire.destination) {
    wire.destination = context_.kernel.LocalAddress(connection_.fds[Side::kClient]);
  }
}

bool ConnectionHost::MessagesFull() const { return context_.commons.observer.MessagesFull(); }

bool ConnectionHost::AdmitAddress() {
  if (connection_.address_admitted) return true;
  Binding& binding = connection_.binding();
  if (!PassesAddressLimits(context_, binding, connection_.session.address)) return false;
  connection_.address_admitted = true;
  connection_.address_counted = binding.config().limits.per_address.has_value();
  return true;
}

void ConnectionHost::Authorize(const Opening& opening) {
  const Session& session = connection_.session;
  context_.commons.observer.Authorize(
      {.session = session.id,
       .listener = session.policy->shared_config(),
       .address = session.address,
       .identity = Identity(opening.identity.value_or("")),
       .frame = opening.frame,
       .fields = opening.fields,
       .headers = opening.headers},
      [loop = std::weak_ptr(context_.loop), context = &context_,
       id = session.id](AuthAnswer answer) {
        PostIfAlive(loop, [=, answer = std::move(answer)] { context->authorized(id, answer); });
      });
}

void ConnectionHost::Claim() {
  const Session& session = connection_.session;
  // The close of an earlier session with this identity may be among them.
  if (!context_.events.empty()) context_.commons.observer.Publish(context_.events);
  context_.commons.observer.Claim(session.id, session.identity,
                                  [loop = std::weak_ptr(context_.loop), context = &context_,
                                   id = session.id, identity = session.identity](bool granted) {
                                    PostIfAlive(loop,
                                                [=] { context->claimed(id, identity, granted); });
                                  });
}

SessionEvent& ConnectionHost::Report(SessionEvent::Type type) {
  if (context_.events.size() >= kMaxUnpublishedEvents) {
    context_.commons.observer.Publish(context_.events);
  }
  const Session& session = connection_.session;
  return context_.events.emplace_back(SessionEvent{.type = type,
                                                   .address = session.address,
                                                   .session = session.id,
                                                   .time = context_.kernel.Now(),
                                                   .listener = session.policy->shared_config(),
                                                   .identity = session.identity});
}

void ConnectionHost::ReportOpen() {
  stats().sessions.Add();
  Report(SessionEvent::Type::kOpen);
}

void ConnectionHost::ReportMessage(std::string payload) {
  Report(SessionEvent::Type::kMessage).payload = std::move(payload);
}

void ConnectionHost::ReportClientFinished() {
  if (!connection_.session.identity.empty()) Report(SessionEvent::Type::kClientFinished);
}

void ConnectionHost::ReportClose(CloseReason reason) {
  const Session& session = connection_.session;
  stats().sessions.Add(-1);
  stats().closes[static_cast<size_t>(reason)].Add();
  SessionEvent& event = Report(SessionEvent::Type::kClose);
  event.reason = reason;
  event.duration = std::max(event.time - session.accepted.time(), Duration::zero());
  event.bytes_in = session.bytes_in;
  event.bytes_out = session.bytes_out;
}

void ConnectionHost::ReportFailedHandshake(CloseReason reason, std::string_view cause) {
  stats().failed_handshakes[static_cast<size_t>(reason)].Add();
  if (reason == CloseReason::kShutdown) return;
  context_.handshake_log.Warn(context_.kernel.Now(), [&] {
    return connection_.binding().config().name + ": handshake with " +
           connection_.session.address.ToString() + " failed: " + std::string(Name(reason)) +
           (cause.empty() ? "" : ": ") + std::string(cause);
  });
}

}  // namespace idlegate

#include "server/worker/connection_host.h"

namespace idlegate {
namespace {

// A long read of short messages is published in parts, so that the sinks can push back in time.
constexpr size_t kMaxUnpublishedEvents = 64;

constexpr size_t kLargeMessage = size_t{16} << 10;
constexpr size_t kLastMessages = size_t{16} << 10;
constexpr Duration kFreezeWatchRest = std::chrono::milliseconds(100);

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
       "it is not in proxy_protocol.accept_from", "the descriptor limit is reached",
       "the last tenth of the descriptors is kept for other addresses",
       "the event log is full, and the last quarter of the descriptors is kept for other "
       "listeners"});
  static_assert(kCauses.size() == kRefusalNames.size());
  const auto index = static_cast<size_t>(refusal);
  binding.stats.refusals[index].Add();
  context.refusal_log.Warn(context.kernel.Now(), [&] {
    return binding.config().name + ": refused " + address.ToString() + ": " +
           std::string(kCauses[index]);
  });
}

bool PassesAddressLimits(Context& context, Binding& binding, const Address& address,
                         int64_t uncounted) {
  const LimitsConfig& limits = binding.config().limits;
  const Listener& listener = *binding.listener;
  std::optional<Refusal> refusal;
  if (!AdmissionLimiter::Allows(limits, address)) {
    refusal = Refusal::kAddress;
  } else if (context.commons.KeepsReserveFrom(address, uncounted)) {
    refusal = Refusal::kReserve;
  } else if (limits.per_address &&
             !listener.port->limiter.EnterAddress(address, *limits.per_address)) {
    refusal = Refusal::kPerAddress;
  } else {
    context.commons.address_shares.Add(address, listener.descriptors_each());
  }
  if (refusal) NoteRefusal(context, binding, address, *refusal);
  return !refusal;
}

void LeaveAddressLimits(Context& context, const Listener& listener, const Address& address,
                        bool at_gate) {
  context.commons.address_shares.Add(address, -listener.descriptors_each());
  if (at_gate) listener.port->limiter.LeaveAddress(address);
}

StreamEnd EndOf(Break broken) {
  if (broken == Break::kUnreachable) return StreamEnd::kUnreachable;
  return broken == Break::kReset ? StreamEnd::kReset : StreamEnd::kClean;
}

bool ConnectionHost::InputWaiting(Side from) const {
  return connection_.flags[from].readable() && connection_.session.links[from].connected &&
         !connection_.session.links[from].finished;
}

size_t ConnectionHost::Unread(Side from) const {
  return InputWaiting(from) ? context_.kernel.Unread(connection_.fds[from]) : 0;
}

std::optional<StreamEnd> ConnectionHost::HungUp(Side from) const {
  const SocketFlags& flags = connection_.flags[from];
  const bool ended = flags.input == Input::kEnd || connection_.session.links[from].finished ||
                     (connection_.wire && connection_.wire->tls_closed[from]);
  return ended ? std::optional(EndOf(flags.broken)) : std::nullopt;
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

UpstreamProbe ConnectionHost::ProbeDue(bool answers) {
  std::vector<TimePoint>& probe_after = connection_.binding().probe_after;
  const size_t place = size_t{connection_.backend} * 2 + (answers ? 1 : 0);
  if (probe_after.size() <= place) probe_after.resize(place + 1);
  if (context_.loop->turn_started() < probe_after[place]) return UpstreamProbe::kNone;
  const TimePoint now = context_.kernel.Now();
  const UpstreamProbe probe = connection_.listener().pool->WithFreezeWatch(
      connection_.backend, [&](FreezeWatch& watch) { return watch.ProbeDue(answers, now); });
  if (probe == UpstreamProbe::kNone) probe_after[place] = now + kFreezeWatchRest;
  return probe;
}

void ConnectionHost::BackendHeard() {
  connection_.listener().pool->WithFreezeWatch(
      connection_.backend, [now = context_.kernel.Now()](FreezeWatch& watch) { watch.Heard(now); });
}

void ConnectionHost::WithdrawProbe(TimePoint asked) {
  connection_.listener().pool->WithFreezeWatch(connection_.backend,
                                               [&](FreezeWatch& watch) { watch.Withdraw(asked); });
}

TimePoint ConnectionHost::BackendSilentSince(TimePoint asked, bool answers) {
  return connection_.listener().pool->WithFreezeWatch(
      connection_.backend, [&](FreezeWatch& watch) { return watch.SilentSince(asked, answers); });
}

bool ConnectionHost::HasLastMessages() {
  if (!HungUp(Side::kClient)) return false;
  if (!few_unread_) few_unread_ = Unread(Side::kClient) <= kLastMessages;
  return *few_unread_;
}

bool ConnectionHost::MayPublish() {
  const Commons& commons = context_.commons;
  if (HasLastMessages()) return !commons.observer.LastMessagesFull();
  if (commons.observer.MessagesFull()) return false;
  if (commons.waiting_senders.load(std::memory_order_relaxed) == 0) return true;
  return context_.sending == connection_.session.id && context_.sending_allowance > 0;
}

bool ConnectionHost::AdmitAddress() {
  if (connection_.address_admitted) return true;
  Binding& binding = connection_.binding();
  if (!PassesAddressLimits(context_, binding, connection_.session.address, 0)) return false;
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

void ConnectionHost::ReportOpen(bool reached, Duration since_named) {
  stats().sessions.Add();
  SessionEvent& event = Report(SessionEvent::Type::kOpen);
  if (!reached) event.reason = CloseReason::kUpstreamUnreachable;
  event.duration = since_named;
}

void ConnectionHost::ReportMessage(std::string payload) {
  const size_t size = payload.size();
  context_.sending_allowance -= static_cast<int64_t>(sizeof(SessionEvent) + size);
  Report(SessionEvent::Type::kMessage).payload = std::move(payload);
  if (size > kLargeMessage) context_.commons.observer.Publish(context_.events);
}

void ConnectionHost::ReportClose(CloseReason reason, std::string_view cause) {
  const Session& session = connection_.session;
  stats().sessions.Add(-1);
  stats().closes[static_cast<size_t>(reason)].Add();
  SessionEvent& event = Report(SessionEvent::Type::kClose);
  event.reason = reason;
  event.duration = std::max(event.time - session.accepted.time(), Duration::zero());
  event.bytes_in = session.bytes_in;
  event.bytes_out = session.bytes_out;
  event.payload = cause;
  if (cause.empty()) return;
  context_.close_log.Warn(event.time, [&] {
    return connection_.binding().config().name + ": closed " + session.address.ToString() + ": " +
           std::string(Name(reason)) + ": " + std::string(cause);
  });
}

void ConnectionHost::ReportFailedHandshake(CloseReason reason, std::string_view cause) {
  stats().failed_handshakes[static_cast<size_t>(reason)].Add();
  if (reason == CloseReason::kShutdown) return;
  if (reason == CloseReason::kHandshakeTimeout && connection_.session.phase == Phase::kTransport) {
    cause = connection_.awaits_proxy_header ? "waiting for the PROXY header"
                                            : "waiting for the TLS handshake";
  }
  context_.handshake_log.Warn(context_.kernel.Now(), [&] {
    return connection_.binding().config().name + ": handshake with " +
           connection_.session.address.ToString() + " failed: " + std::string(Name(reason)) +
           (cause.empty() ? "" : ": ") + std::string(cause);
  });
}

}  // namespace idlegate

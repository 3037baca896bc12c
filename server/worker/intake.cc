#include "server/worker/intake.h"

#include <cerrno>
#include <system_error>

#include "server/protocol/proxy_header.h"
#include "server/worker/dialer.h"

namespace idlegate {
namespace {

using By = lifecycle::Ending::By;

// Where a read may have to be kept, or becomes many events, it is a small one.
constexpr size_t kSmallRead = size_t{16} << 10;
// Every sender that waits for room in the event log holds one read.
constexpr size_t kSenderRead = size_t{4} << 10;
constexpr size_t kSenderReadAtCap = 128;
// From this size on, a splice costs less than a read and a write.
constexpr size_t kBulkRead = size_t{32} << 10;

}  // namespace

void AdvanceDial(Context& context, Connection& connection, Machine& machine) {
  if (connection.dialling() == nullptr) return;
  machine.set_now(context.kernel.Now());
  const auto outcome = Dialer(context, connection, machine.timing().connect).Advance(machine.now());
  if (outcome == Dialer::Outcome::kConnected) machine.UpstreamConnected();
  if (outcome != Dialer::Outcome::kUnreachable) return;
  const int shortage = connection.dialling()->shortage;
  if (shortage == 0) return machine.DialFailed({CloseReason::kUpstreamUnreachable});
  const std::string cause =
      shortage == EADDRNOTAVAIL
          ? "no source port is free for its upstream"
          : "no socket for its upstream: " + std::generic_category().message(shortage);
  machine.DialFailed({.reason = CloseReason::kOverloaded, .cause = cause});
}

bool Intake::Securing() const {
  const Dialling* dial = side_ == Side::kUpstream ? connection_.dialling() : nullptr;
  return dial != nullptr && dial->state == Dialling::State::kSecuring;
}

bool Intake::Discarding() const { return !connection_.session.Relays(side_) && !Securing(); }

bool Intake::Wanted() const { return machine_.WantsInput(side_) || Securing(); }

bool Intake::HasInput() const {
  return flags_.readable() || (connection_.wire && connection_.wire->tls_closed[side_]);
}

bool Intake::Handshaking() const {
  if (side_ == Side::kUpstream) return Securing();
  return connection_.session.phase == Phase::kTransport && connection_.listener().tls;
}

std::span<char> Intake::ReadBuffer(size_t size) const {
  const Commons& commons = context_.commons;
  if (connection_.binding().config().messages == Messages::kEvent) {
    const bool may_wait =
        commons.waiting_senders != 0 && !back_pressure::Assembling(connection_.session);
    size = !may_wait ? kSmallRead : commons.congested() ? kSenderReadAtCap : kSenderRead;
  } else if (commons.congested()) {
    size = kSmallRead;
  }
  return {context_.scratch.get(), size};
}

bool Intake::Read() {
  if (connection_.wire && std::exchange(connection_.wire->tls_closed[side_], false)) {
    machine_.End(side_, StreamEnd::kClean);
    return false;
  }
  if (flags_.bulk && Splice(ReadBuffer(Context::kSpliceSize))) return true;

  const std::span<char> buffer = ReadBuffer(Context::kReadSize);
  const ssize_t result = context_.kernel.Read(connection_.fds[side_], buffer);
  if (result == -EAGAIN) {
    flags_.input = Input::kNone;
    return false;
  }
  machine_.set_now(context_.kernel.Now());
  if (result <= 0) {
    if (result < 0) host_.channel(side_).MarkBroken(static_cast<int>(result));
    Ended();
    return false;
  }
  std::span<char> bytes = buffer.first(static_cast<size_t>(result));
  if (flags_.input <= Input::kSome) {
    flags_.input = bytes.size() == buffer.size() ? Input::kSome : Input::kNone;
  }
  if (Discarding()) {
    if (side_ == Side::kClient) machine_.Trickle(side_, bytes.size());
    return true;
  }
  if (side_ == Side::kClient && connection_.awaits_proxy_header) bytes = TakeProxyHeader(bytes);
  if (bytes.empty()) return true;

  const Listener& listener = connection_.listener();
  if (side_ == Side::kClient ? listener.tls : listener.upstream_tls) {
    Decrypt(bytes);
  } else {
    flags_.bulk = bytes.size() >= kBulkRead && !listener.tls && !listener.upstream_tls;
    machine_.Receive(side_, bytes);
  }
  return true;
}

// Whatever is unusual is left to an ordinary read.
bool Intake::Splice(std::span<char> buffer) {
  if (!machine_.MayBypass(side_)) return false;
  const Side to = Other(side_);
  const Spliced spliced =
      context_.kernel.Splice(connection_.fds[side_], connection_.fds[to], buffer);
  if (spliced.read == -EAGAIN && flags_.input <= Input::kSome) {
    flags_.input = Input::kNone;
    return true;
  }
  if (spliced.read <= 0) {
    if (spliced.read < 0 && spliced.read != -EAGAIN) {
      host_.channel(side_).MarkBroken(static_cast<int>(spliced.read));
    }
    return false;
  }
  machine_.set_now(context_.kernel.Now());
  flags_.Expect(Input::kSome);
  flags_.bulk = static_cast<size_t>(spliced.read) >= kBulkRead;
  if (spliced.write_error != 0) host_.channel(to).MarkBroken(spliced.write_error);
  host_.channel(to).SendRaw({buffer.data(), spliced.unsent});
  machine_.Bypassed(side_, static_cast<size_t>(spliced.read));
  return true;
}

void Intake::Ended() {
  flags_.input = Input::kNone;
  if (Securing()) {
    return Dialer(context_, connection_, machine_.timing().connect)
        .Fail(machine_.now(), "it hung up in the TLS handshake");
  }
  // Many peers skip close_notify, so only an end inside a record shows a cut.
  const TlsChannel* tls = connection_.tls(side_);
  const bool cut = tls != nullptr && tls->established() && tls->mid_record() && !Discarding();
  const StreamEnd how = EndOf(flags_.broken);
  machine_.End(side_, cut && how == StreamEnd::kClean ? StreamEnd::kReset : how);
}

std::span<char> Intake::TakeProxyHeader(std::span<char> bytes) {
  machine_.Trickle(side_, bytes.size());
  Wire& wire = connection_.OwnWire();
  const size_t earlier = wire.proxy_header.size();
  const ProxyHeader header = ReadProxyHeader(wire.proxy_header.append(bytes.data(), bytes.size()));
  if (header.status == ProxyHeader::Status::kNeedMore) return {};
  std::string().swap(wire.proxy_header);
  if (header.status == ProxyHeader::Status::kMalformed) {
    machine_.Close({.reason = CloseReason::kProtocolError, .cause = "no valid PROXY header"});
    return {};
  }
  connection_.awaits_proxy_header = false;
  Session& session = connection_.session;
  session.spoke = false;
  const ListenerConfig& config = connection_.binding().config();
  if (header.source) session.address = *header.source;
  if (config.proxy_protocol.send != ProxyVersion::kOff) wire.destination = header.destination;
  if (!session.address.In(config.websocket.forwarded_from) && !host_.AdmitAddress()) {
    machine_.Close({CloseReason::kDenied, By::kSilence});
    return {};
  }
  if (!config.tls) machine_.TransportReady({});
  return bytes.subspan(header.size - earlier);
}

void Intake::Decrypt(std::span<char> bytes) {
  auto& tls = connection_.OwnWire().tls[side_];
  if (!tls) tls = std::make_unique<TlsChannel>(*connection_.listener().tls);
  const bool was_established = tls->established();
  std::string& plain = context_.plain;
  plain.clear();
  context_.cipher.clear();
  const auto status = tls->Receive({bytes.data(), bytes.size()}, plain, context_.cipher);
  const std::string cause = status == TlsChannel::Status::kFailed ? TlsChannel::LastError() : "";
  host_.channel(side_).SendRaw(context_.cipher);
  if (Securing() && !context_.cipher.empty())
    Dialer(context_, connection_, machine_.timing().connect).AwaitReply();
  if (side_ == Side::kClient && !was_established && !context_.cipher.empty()) {
    // The client could not go on without this reply.
    const TimePoint arrived = context_.kernel.LastArrival(connection_.fds[side_]);
    machine_.set_now(context_.kernel.Now());
    machine_.CreditHandshake(machine_.now() - arrived);
  }
  if (!tls->established() && !was_established && status != TlsChannel::Status::kOpen) {
    return TlsFailed(cause);
  }
  connection_.wire->tls_closed[side_] = status == TlsChannel::Status::kClosed;

  if (!was_established && tls->established()) {
    if (side_ == Side::kClient) machine_.TransportReady(tls->PeerName());
    if (side_ == Side::kUpstream) AdvanceDial(context_, connection_, machine_);
  } else if (plain.empty()) {
    machine_.Trickle(side_, bytes.size());
  }
  if (!plain.empty()) machine_.Receive(side_, plain);
  if (status == TlsChannel::Status::kFailed && connection_.fds[side_] >= 0) TlsFailed(cause);
}

void Intake::TlsFailed(const std::string& cause) {
  if (Securing()) {
    return Dialer(context_, connection_, machine_.timing().connect).Fail(machine_.now(), cause);
  }
  if (side_ == Side::kUpstream) {
    context_.upstream_log.Warn(machine_.now(), [&] {
      return connection_.binding().config().name + ": TLS with the upstream failed: " + cause;
    });
  }
  machine_.End(side_, StreamEnd::kGarbled, cause);
}

}  // namespace idlegate

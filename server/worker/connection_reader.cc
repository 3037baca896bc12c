#include "server/worker/connection_reader.h"

#include "server/worker/connection_router.h"

namespace idlegate {
namespace {

// Where a read may have to be kept, or becomes many events, it is a small one.
constexpr size_t kSmallRead = size_t{16} << 10;
// Every sender that waits for room in the event log holds one read.
constexpr size_t kSenderRead = size_t{4} << 10;
constexpr size_t kSenderReadAtLimit = 128;

}  // namespace

void ConnectionReader::AdvanceDial() {
  Dialer* dialer = host_.dialer();
  if (dialer == nullptr) return;
  if (host_.replaces_upstream()) return worker_.queues.Wake(connection_);
  UpdateClock();
  const Dialer::Outcome outcome = dialer->Advance(step_);
  if (outcome == Dialer::Outcome::kUnreachable) session_.DialFailed(step_, dialer->Failure());
  if (outcome != Dialer::Outcome::kConnected) return;
  const std::string preamble = dialer->preamble();
  worker_.dialers.erase(session_.id());
  session_.UpstreamConnected(step_, preamble);
}

bool ConnectionReader::Securing(Side from) const {
  return from == Side::kUpstream && transport_.dialling() && transport_.tls(from) != nullptr;
}

bool ConnectionReader::Discarding(Side from) const {
  return !session_.Relays(from) && !Securing(from);
}

// A client that waits to be admitted is not read. But only reading tells a close_notify, with which
// it gives up, from data that must be delivered.
bool ConnectionReader::MayHaveGivenUp() const {
  constexpr size_t kLongestAlert = 256;
  const Phase phase = session_.lifecycle().phase();
  if (phase < Phase::kAuthorizing || phase > Phase::kAnswer || !step_.config.tls ||
      session_.relay().unfinished_bytes() != 0 || transport_.notified(Side::kClient)) {
    return false;
  }
  const size_t unread = host_.Unread(Side::kClient);
  return unread != 0 && unread <= kLongestAlert;
}

bool ConnectionReader::Wanted(Side from) const {
  return session_.WantsInput(step_, from) || Securing(from) ||
         (from == Side::kClient && MayHaveGivenUp());
}

bool ConnectionReader::Handshaking(Side from) const {
  if (from == Side::kUpstream) return Securing(from);
  return session_.lifecycle().phase() <= Phase::kTransport && step_.config.tls &&
         !connection_.AwaitsRoute();
}

size_t ConnectionReader::ReadSize(size_t usual) const {
  const bool congested = worker_.memory.congested();
  if (step_.config.messages != Messages::kEvent)
    return congested || session_.held() ? kSmallRead : usual;
  if (!worker_.senders.contended() || session_.assembling()) return kSmallRead;
  return congested ? kSenderReadAtLimit : kSenderRead;
}

bool ConnectionReader::Read(Side from) {
  if (transport_.TakeCloseNotify(from)) {
    session_.End(step_, from, StreamEnd::kClean);
    return false;
  }
  if (transport_.socket(from).bulk() && Splice(from)) return true;

  auto bytes = transport_.Read(worker_.io, from, ReadSize(SocketIo::kReadSize));
  if (!bytes) return false;
  UpdateClock();
  if (bytes->empty()) {
    Ended(from);
    return false;
  }
  const bool client = from == Side::kClient;
  if (Discarding(from)) {
    if (client) session_.Trickle(step_, from, bytes->size());
    return true;
  }
  if (client && transport_.awaits_proxy_header()) TakeProxyHeader(*bytes);
  if (bytes->empty()) return true;
  if (client && step_.config.tls && transport_.tls(from) == nullptr) {
    // A reload since the accept may have revoked its certificate.
    const auto& latest = worker_.bindings.Latest(connection_.listener());
    const TlsContext* context =
        (latest && latest->tls ? *latest : connection_.listener()).tls.get();
    // A client from another process may find that its port has no TLS here.
    if (context == nullptr) {
      TlsFailed(from, "its listener no longer has TLS");
      return true;
    }
    transport_.BeginClientTls(*context);
  }
  transport_.tls(from) != nullptr ? Decrypt(from, *bytes) : Deliver(from, *bytes);
  return true;
}

void ConnectionReader::TransportReady(const TlsPeer& peer, std::span<char> bytes) {
  if (step_.config.routed) return ConnectionRouter(worker_, connection_, step_).Begin(peer, bytes);
  session_.TransportReady(step_, peer.certificate_name);
  if (!bytes.empty()) session_.Receive(step_, Side::kClient, bytes);
}

void ConnectionReader::Deliver(Side from, std::span<char> bytes) {
  if (!connection_.AwaitsRoute()) return session_.Receive(step_, from, bytes);
  ConnectionRouter(worker_, connection_, step_).Receive(bytes);
}

bool ConnectionReader::Splice(Side from) {
  if (!session_.MayBypass(step_, from)) return false;
  const auto moved = transport_.Splice(worker_.io, from, ReadSize(SocketIo::kSpliceSize));
  if (moved.value_or(0) != 0) {
    UpdateClock();
    session_.Bypassed(step_, from, *moved);
  }
  return moved.has_value();
}

void ConnectionReader::Ended(Side from) {
  if (Securing(from)) return host_.dialer()->Fail(step_, "it hung up in the TLS handshake");
  // Many peers skip close_notify, so only an end inside a record shows that the stream was cut.
  const TlsChannel* tls = transport_.tls(from);
  const bool cut = tls != nullptr && tls->established() && tls->mid_record() && !Discarding(from);
  const StreamEnd how = host_.EndOf(from);
  session_.End(step_, from, cut && how == StreamEnd::kClean ? StreamEnd::kReset : how);
}

// Leaves in `bytes` the TLS that follows the header, if the client is to be served.
void ConnectionReader::TakeProxyHeader(std::span<char>& bytes) {
  const ListenerConfig& config = step_.config;
  session_.Trickle(step_, Side::kClient, bytes.size());
  const ProxyHeader header = transport_.TakeProxyHeader(bytes);
  if (header.status == ProxyHeader::Status::kNeedMore) return;
  if (header.status == ProxyHeader::Status::kMalformed) {
    return session_.Close(
        step_, {.reason = CloseReason::kProtocolError, .cause = "no valid PROXY header"});
  }
  session_.ProxyHeaderRead(header.source);
  if ((config.routed || config.proxy_protocol.send != ProxyVersion::kOff) && header.destination) {
    transport_.set_destination(*header.destination);
  }
  if (!session_.address().In(config.websocket.forwarded_from) && !host_.AdmitAddress()) {
    bytes = {};
    return session_.Close(step_, {CloseReason::kDenied, Ending::By::kUncounted});
  }
  if (!config.tls) TransportReady({}, std::exchange(bytes, {}));
}

void ConnectionReader::Decrypt(Side from, std::span<char> bytes) {
  using Handshake = Transport::Decrypted::Handshake;
  const bool client = from == Side::kClient;
  const Transport::Decrypted result = transport_.Decrypt(worker_.io, from, bytes);
  if (result.replied && Securing(from)) host_.dialer()->AwaitReply(step_);
  if (result.replied && client && result.handshake != Handshake::kFinishedBefore) {
    // The client could not go on without this reply.
    const TimePoint arrived = worker_.io.kernel().LastArrival(transport_.socket(from).fd());
    UpdateClock();
    session_.CreditHandshake(step_, step_.now - arrived);
  }
  if (result.handshake == Handshake::kUnfinished && result.failure) {
    return TlsFailed(from, *result.failure);
  }
  if (result.handshake == Handshake::kJustFinished && client) {
    if (step_.config.routed || step_.config.proxy_protocol.send == ProxyVersion::kV2) {
      transport_.set_proxy_extensions(TlsExtensions(result.peer));
    }
    TransportReady(result.peer, result.plain);
  } else if (result.handshake == Handshake::kJustFinished) {
    AdvanceDial();
    if (!result.plain.empty()) session_.Receive(step_, from, result.plain);
  } else if (!result.plain.empty() || connection_.AwaitsRoute()) {
    Deliver(from, result.plain);
  } else {
    session_.Trickle(step_, from, transport_.tls(from)->mid_record() ? bytes.size() : 0);
  }
  if (result.failure && transport_.socket(from).open()) TlsFailed(from, *result.failure);
}

void ConnectionReader::TlsFailed(Side from, const std::string& cause) {
  if (Securing(from)) return host_.dialer()->Fail(step_, cause);
  session_.End(step_, from, StreamEnd::kGarbled,
               from == Side::kUpstream ? "TLS with the upstream failed: " + cause : cause);
}

}  // namespace idlegate

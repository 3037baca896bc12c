#include "server/worker/dialer.h"

#include <cerrno>
#include <system_error>

#include "server/protocol/proxy_header.h"

namespace idlegate {
namespace {

using State = Dialling::State;

constexpr Duration kNamePoll = std::chrono::milliseconds(10);

std::string ErrorText(int error) { return std::generic_category().message(error); }

// These say nothing of the backend. The last means that the source ports have run out.
bool OurShortage(int error) {
  return error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS ||
         error == EADDRNOTAVAIL;
}

}  // namespace

Dialer::Outcome Dialer::Advance(TimePoint now) {
  SocketFlags& flags = connection_.flags[Side::kUpstream];
  const bool overdue = std::exchange(dial_.overdue, false);
  if (dial_.state == State::kConnecting) {
    // The gateway may be what was slow: an empty write succeeds only on a socket that stands.
    if (!flags.writable && flags.broken == Break::kNone && overdue) {
      flags.writable = context_.kernel.Write(connection_.fds[Side::kUpstream], {}) == 0;
    }
    // A backend that accepts and then resets has been reached, and may have said something.
    const bool stood =
        flags.broken == Break::kNone ? flags.writable : flags.broken != Break::kUnreachable;
    if (stood) SendPreamble();
  }
  if (dial_.state == State::kSecuring) {
    const TlsChannel* tls = connection_.tls(Side::kUpstream);
    if (tls == nullptr || tls->established()) {
      Complete();
      return Outcome::kConnected;
    }
  }
  if (dial_.state != State::kChoosing) {
    if (flags.broken != Break::kNone) {
      Fail(now, ErrorText(dial_.error));
    } else if (overdue && now >= dial_.deadline && !flags.readable()) {
      Fail(now, "no answer within timeouts.connect");
    } else {
      return Outcome::kPending;
    }
  }
  return Attempt(now) ? Outcome::kPending : Outcome::kUnreachable;
}

void Dialer::Fail(TimePoint now, std::string_view cause) {
  if (OurShortage(dial_.error)) {
    dial_.shortage = dial_.error;
  } else if (pool_.Failed(connection_.backend, now)) {
    context_.upstream_log.Warn(now, [&] {
      return connection_.listener().config->name + ": cannot reach upstream " +
             pool_.AddressOf(connection_.backend).ToString() + ": " + std::string(cause);
    });
  }
  dial_.tried.push_back(connection_.backend);
  dial_.state = State::kChoosing;
  dial_.error = 0;
  SocketFlags& flags = connection_.flags[Side::kUpstream];
  const bool fin_wanted = flags.fin_wanted;
  channel_.Close(false, false);
  flags.fin_wanted = fin_wanted;
}

bool Dialer::Attempt(TimePoint now) {
  const Session& session = connection_.session;
  const ListenerConfig& config = *connection_.listener().config;
  const std::string_view hash_key =
      !session.identity.empty()
          ? session.identity.text()
          : std::string_view(reinterpret_cast<const char*>(session.address.ip.data()),
                             session.address.ip.size());
  // Ordered and hashed choices would be wrong while a name is still unknown.
  const bool may_wait = now < After(dial_.began, attempt_timeout_) && pool_.Resolving();
  while (!may_wait || config.balance == Balance::kLeastConnections) {
    const auto choice = pool_.Choose(config.balance, hash_key, dial_.tried, now);
    if (!choice) break;
    connection_.backend = choice->id;
    dial_.upstream = choice->upstream;
    const int fd = context_.kernel.Connect(choice->address);
    connection_.fds[Side::kUpstream] = std::max(fd, -1);
    if (fd >= 0 && channel_.Watch(true)) {
      if (config.upstream_keepalive != kOff) {
        context_.kernel.KeepAlive(fd, config.upstream_keepalive);
      }
      dial_.state = State::kConnecting;
      dial_.deadline = After(context_.kernel.Now(), attempt_timeout_);
      return true;
    }
    dial_.error = fd < 0 ? -fd : ENOMEM;
    Fail(now, ErrorText(dial_.error));
  }
  dial_.deadline = now + kNamePoll;
  if (!may_wait && dial_.tried.empty()) {
    context_.upstream_log.Warn(now, [&] { return config.name + ": no upstream name resolves"; });
  }
  return may_wait;
}

void Dialer::SendPreamble() {
  const Listener& listener = connection_.listener();
  Wire& wire = *connection_.wire;
  dial_.state = State::kSecuring;
  std::string preamble;
  if (listener.config->proxy_protocol.send != ProxyVersion::kOff) {
    preamble = WriteProxyHeader(listener.config->proxy_protocol.send, connection_.session.address,
                                *wire.destination);
  }
  if (!listener.upstream_tls) {
    dial_.unsent.insert(0, preamble);
    return;
  }
  auto& tls = wire.tls[Side::kUpstream];
  tls =
      std::make_unique<TlsChannel>(*listener.upstream_tls, pool_.upstreams()[dial_.upstream].host);
  std::string nothing;
  tls->Receive({}, nothing, preamble);
  channel_.SendRaw(preamble);
  AwaitReply();
}

void Dialer::AwaitReply() {
  dial_.deadline = std::max(dial_.deadline, After(context_.kernel.Now(), attempt_timeout_ / 2));
}

void Dialer::Complete() {
  pool_.Connected(connection_.backend);
  const std::string unsent = std::move(dial_.unsent);
  connection_.wire->dialling.reset();
  connection_.wire->destination.reset();
  if (!unsent.empty()) channel_.Send(unsent);
  if (connection_.flags[Side::kUpstream].fin_wanted) channel_.Finish();
}

}  // namespace idlegate

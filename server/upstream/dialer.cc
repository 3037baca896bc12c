#include "server/upstream/dialer.h"

#include <cerrno>
#include <system_error>
#include <utility>

namespace idlegate {
namespace {

constexpr Duration kNamePoll = std::chrono::milliseconds(10);

std::string ErrorText(int error) { return std::generic_category().message(error); }

// These say nothing of the backend. The last means that the source ports have run out.
bool OurShortage(int error) {
  return error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS ||
         error == EADDRNOTAVAIL;
}

}  // namespace

Dialer::Dialer(const Parts& parts, std::string preamble, TimePoint now, Duration timeout)
    : parts_(parts),
      preamble_(std::move(preamble)),
      state_(parts.transport.socket(Side::kUpstream).open() ? State::kConnecting
                                                            : State::kChoosing),
      began_(now),
      deadline_(After(now, timeout)) {}

Dialer::Outcome Dialer::Advance(const Step& step) {
  Transport& transport = parts_.transport;
  const Socket& socket = transport.socket(Side::kUpstream);
  const bool overdue = std::exchange(overdue_, false);
  bool connected = securing() && transport.tls(Side::kUpstream)->established();
  if (state_ == State::kConnecting) {
    // It may be the gateway that was slow.
    if (overdue) transport.TestConnection(parts_.io);
    // A backend that accepts and then resets has been reached, and may have said something.
    const bool reached =
        socket.broken() ? socket.why_broken() != Break::kUnreachable : socket.writable();
    connected = reached && parts_.tls == nullptr;
    if (reached && !connected) {
      state_ = State::kSecuring;
      transport.BeginUpstreamTls(parts_.io, preamble_, *parts_.tls, host_);
      AwaitReply(step);
    }
  }
  if (connected) {
    if (!step.traits.awaits_answer) step.backends.Answered();
    transport.FinishDial(parts_.io, securing() ? "" : preamble_);
    return Outcome::kConnected;
  }
  if (state_ != State::kChoosing) {
    if (socket.broken()) {
      FailWith(step, transport.dial_error());
    } else if (overdue && step.now >= deadline_ && !socket.readable()) {
      Fail(step, "no answer within timeouts.connect");
    } else {
      return Outcome::kPending;
    }
  }
  return Attempt(step) ? Outcome::kPending : Outcome::kUnreachable;
}

void Dialer::FailWith(const Step& step, int error) {
  if (!OurShortage(error)) return Fail(step, ErrorText(error));
  shortage_ = error;
  Fail(step, std::nullopt);
}

void Dialer::Fail(const Step& step, std::optional<std::string_view> cause) {
  UpstreamPool& pool = parts_.pool;
  UpstreamPool::Lease& backend = parts_.backend;
  if (cause && pool.Failed(backend, step.now, Health::Fault::kUnreachable, *cause)) {
    parts_.log.Warn(step.now, [&] {
      return step.config.label() + ": cannot reach upstream " + pool.AddressOf(backend).ToString() +
             ": " + std::string(*cause);
    });
  }
  tried_.push_back(backend.id);
  pool.Release(backend);
  state_ = State::kChoosing;
  parts_.transport.AbandonAttempt(parts_.io);
}

// Returns whether there is now an attempt or a name to wait for.
bool Dialer::Attempt(const Step& step) {
  const ListenerConfig& config = step.config;
  // The files of a session from another process may be gone. It must not go on in the clear.
  if (config.upstream_tls && parts_.tls == nullptr) return false;
  Kernel& kernel = parts_.io.kernel();
  const IpBytes& ip = parts_.session.address().ip;
  std::string_view hash_key = parts_.session.identity().text();
  if (hash_key.empty()) hash_key = {reinterpret_cast<const char*>(ip.data()), ip.size()};
  // Ordered and hashed choices would be wrong while a name is still unknown.
  const bool may_wait = step.now < After(began_, step.timing.connect) && parts_.pool.Resolving();
  while (!may_wait || config.balance == Balance::kLeastConnections) {
    const auto choice =
        parts_.pool.Choose(config.balance, hash_key, tried_, step.now, parts_.backend);
    if (!choice) break;
    host_ = choice->upstream.host;
    const int fd = kernel.Connect(choice->address);
    if (fd >= 0) parts_.transport.Open(Side::kUpstream, fd);
    if (fd >= 0 && parts_.transport.Watch(parts_.io, Side::kUpstream, parts_.epoll_token)) {
      if (config.upstream_keepalive != kOff) kernel.KeepAlive(fd, config.upstream_keepalive);
      state_ = State::kConnecting;
      deadline_ = After(kernel.Now(), step.timing.connect);
      return true;
    }
    FailWith(step, fd < 0 ? -fd : ENOMEM);
  }
  deadline_ = step.now + kNamePoll;
  if (!may_wait && tried_.empty()) {
    parts_.log.Warn(step.now, [&] {
      return config.label() + ": no upstream name resolves, or all upstreams are draining";
    });
  }
  return may_wait;
}

void Dialer::AwaitReply(const Step& step) {
  deadline_ = std::max(deadline_, After(parts_.io.kernel().Now(), step.timing.connect / 2));
}

Ending Dialer::Failure() const {
  if (shortage_ == 0) return {CloseReason::kUpstreamUnreachable};
  return {.reason = CloseReason::kOverloaded,
          .cause = shortage_ == EADDRNOTAVAIL
                       ? "no source port is free for its upstream"
                       : "no socket for its upstream: " + ErrorText(shortage_)};
}

}  // namespace idlegate

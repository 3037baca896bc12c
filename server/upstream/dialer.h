// Connects one session to a backend: chooses one, dials it, and tries the next if that fails.
#pragma once

#include <string_view>
#include <vector>

#include "server/net/log_limiter.h"
#include "server/session/session.h"
#include "server/transport/transport.h"
#include "server/upstream/upstream_pool.h"

namespace idlegate {

// It lasts from Transport::BeginDial() until the outcome.
class Dialer {
 public:
  enum class Outcome : uint8_t { kPending, kConnected, kUnreachable };

  // All of these outlive it.
  struct Parts {
    UpstreamPool& pool;
    std::shared_ptr<const TlsContext> tls;  // Null without `upstream_tls`.
    const Session& session;
    Transport& transport;
    UpstreamPool::Lease& backend;  // Of the attempt under way, and then of the connection.
    SocketIo& io;
    LogLimiter& log;
    uint64_t epoll_token;
  };

  // A socket that the transport has already, from another process, is the first attempt.
  Dialer(const Parts& parts, std::string preamble, TimePoint now, Duration timeout);

  // The TLS handshake is under way, for which the upstream must be read.
  [[nodiscard]] bool securing() const { return state_ == State::kSecuring; }
  // Of this attempt, or of this wait for a name.
  [[nodiscard]] TimePoint deadline() const { return deadline_; }
  // An attempt from another process keeps its deadline.
  void set_deadline(TimePoint deadline) { deadline_ = deadline; }
  // The PROXY header, if one is sent.
  [[nodiscard]] const std::string& preamble() const { return preamble_; }
  // For the timer to call. It runs after the turn's events, which may have brought the answer.
  void MarkOverdue() { overdue_ = true; }

  // Does what can be done now.
  Outcome Advance(const Step& step);
  // Ends this attempt; Advance() begins the next. With no `cause`, the backend is not at fault.
  void Fail(const Step& step, std::optional<std::string_view> cause);
  // The gateway has played its part in the TLS handshake, however late, and the upstream needs
  // time.
  void AwaitReply(const Step& step);
  // How the session ends after Outcome::kUnreachable.
  [[nodiscard]] Ending Failure() const;

 private:
  enum class State : uint8_t { kChoosing, kConnecting, kSecuring };

  bool Attempt(const Step& step);
  void FailWith(const Step& step, int error);

  Parts parts_;
  std::string preamble_;
  State state_;
  TimePoint began_;
  TimePoint deadline_;
  bool overdue_ = false;
  std::string host_;  // Of the attempt's upstream, as configured.
  int shortage_ = 0;  // The errno of any attempt that failed through no fault of its backend.
  std::vector<UpstreamPool::BackendId> tried_;
};

}  // namespace idlegate

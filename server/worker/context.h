// What the parts of one worker share. Only its thread touches this.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "server/net/event_loop.h"
#include "server/net/log_limiter.h"
#include "server/session/step.h"
#include "server/worker/commons.h"
#include "server/worker/connection_table.h"

namespace idlegate {

struct Context {
  static constexpr size_t kReadSize = size_t{256} << 10;
  static constexpr size_t kSpliceSize = size_t{1} << 20;

  // In a mass expiry the clients get their FINs first, and sockets are closed when there is time.
  struct DeferredClose {
    int fd;
    bool reset;
  };

  struct WaitingSender {
    ConnectionRef ref;
    TimePoint since;
  };

  Context(std::shared_ptr<EventLoop> its_loop, Commons& its_commons, size_t its_index)
      : loop(std::move(its_loop)), kernel(loop->kernel()), commons(its_commons), index(its_index) {}

  [[nodiscard]] Commons::Gauges& gauges() const { return commons.gauges[index]; }

  const std::shared_ptr<EventLoop> loop;
  Kernel& kernel;
  Commons& commons;
  const size_t index;

  std::unordered_map<const Listener*, std::unique_ptr<Binding>> bindings;
  ConnectionTable table;
  // A connection is in each of these at most once.
  std::deque<ConnectionRef> ready;
  // In place of `ready`, for clients that are read past `max_buffered` because they have hung up.
  // The newest goes first, so that one is freed before the next grows.
  std::deque<ConnectionRef> leaving;
  std::deque<ConnectionRef> handshakes;
  std::deque<WaitingSender> senders;
  std::vector<ConnectionRef> last_senders;  // They have hung up, and need not wait their turn.
  std::vector<ConnectionRef> awaiting_memory;
  std::deque<ConnectionRef> awaiting_overdraft;
  std::deque<DeferredClose> deferred_closes;
  std::vector<SessionEvent> events;  // Of this turn.

  // Answers from the control loop, which run on this worker's thread.
  std::function<void(SessionId, const AuthAnswer&)> authorized;
  std::function<void(SessionId, const Identity&, bool granted)> claimed;

  const std::unique_ptr<char[]> scratch = std::make_unique_for_overwrite<char[]>(kSpliceSize);
  std::string plain;
  std::string cipher;
  Workspace workspace;

  int64_t buffered = 0;
  SessionId overdrawing = 0;  // The session that has the Overdraft, if it is this worker's.
  SessionId sending = 0;  // The sender whose turn it is, and how many more bytes it may publish.
  int64_t sending_allowance = 0;
  bool binding_emptied = false;
  uint64_t turn = 2;
  uint64_t beating_this_turn = 0;  // Connections that sent heartbeats.
  bool talk_this_turn = false;     // Anything but heartbeats.
  LogLimiter refusal_log;
  LogLimiter handshake_log;
  LogLimiter close_log;
  LogLimiter upstream_log;
};

// epoll's token holds a connection's slot, its generation and the side.
constexpr uint64_t TokenFor(ConnectionRef ref, Side side) {
  return uint64_t{ref.slot} << 33 | static_cast<uint64_t>(side) << 32 | ref.generation;
}
constexpr ConnectionRef RefIn(uint64_t token) {
  return {static_cast<uint32_t>(token >> 33), static_cast<uint32_t>(token)};
}
constexpr Side SideIn(uint64_t token) { return static_cast<Side>(token >> 32 & 1); }

}  // namespace idlegate

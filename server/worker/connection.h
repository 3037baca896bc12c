// A session with its sockets and its one timer node.
#pragma once

#include <idlegate/timer.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/net/byte_queue.h"
#include "server/routing/listener.h"
#include "server/session/session.h"
#include "server/transport/tls.h"

namespace idlegate {

// Why a socket can no longer be written to.
enum class Break : uint8_t {
  kNone,
  kAfterFin,  // Its own stream had ended cleanly before.
  kReset,
  kUnreachable,
};

// What a read may find. Each includes the one before.
enum class Input : uint8_t {
  kNone,
  kSome,
  kUrgent,  // A read stops short at an urgent byte, so a short one does not show that it is empty.
  kEnd,     // The peer has hung up.
};

// Sockets are watched edge-triggered, so what epoll said is remembered here.
struct SocketFlags {
  void Expect(Input more) { input = std::max(Input{input}, more); }
  [[nodiscard]] bool readable() const { return input != Input::kNone; }

  Input input : 2 = Input::kNone;
  bool writable : 1 = false;
  bool watching_output : 1 = false;
  bool fin_wanted : 1 = false;  // Once the buffer is empty.
  bool bulk : 1 = false;        // The last read was large.
  Break broken : 2 = Break::kNone;
};

struct Dialling {
  enum class State : uint8_t { kChoosing, kConnecting, kSecuring };

  State state = State::kChoosing;
  TimePoint deadline;  // Of this attempt, or of this wait for a name.
  // The timer has seen the deadline pass. It runs after the turn's events, which may hold the
  // answer.
  bool overdue = false;
  TimePoint began;
  size_t upstream = 0;
  int error = 0;     // The errno that ended this attempt.
  int shortage = 0;  // Likewise, of any attempt that failed through no fault of its backend.
  std::vector<UpstreamPool::BackendId> tried;
  std::string unsent;  // Plain, since each attempt has its own TLS.
};

// What an idle plain connection does without.
struct Wire {
  PerSide<ByteQueue> unsent;
  // For the client, after `unsent`. TLS encrypts it only as the socket takes it, so it stays
  // shared.
  SharedQueue shared_unsent;
  PerSide<std::unique_ptr<TlsChannel>> tls;
  PerSide<bool> tls_closed{};  // close_notify has come, and the session has not been told.
  std::optional<Dialling> dialling;
  std::string proxy_header;            // As far as it has come.
  std::optional<Address> destination;  // From that header, until it is sent upstream.
  size_t charged = 0;                  // Towards `max_buffered`.
  bool in_last_senders = false;
  bool awaits_memory = false;
  bool awaits_overdraft = false;
  bool stays = false;    // In the old process, in the takeover under way.
  bool probing = false;  // The kernel probes the client while it is not read.
};

struct Connection : TimerNode {
  using TimerNode::TimerNode;

  Wire& OwnWire() {
    if (!wire) wire = std::make_unique<Wire>();
    return *wire;
  }
  [[nodiscard]] Binding& binding() const { return static_cast<Binding&>(*session.policy); }
  [[nodiscard]] const Listener& listener() const { return *binding().listener; }
  [[nodiscard]] Dialling* dialling() const {
    return wire && wire->dialling ? &*wire->dialling : nullptr;
  }
  [[nodiscard]] TlsChannel* tls(Side side) const { return wire ? wire->tls[side].get() : nullptr; }
  // What waits for the client in frames that other sessions may hold too.
  [[nodiscard]] size_t shared_bytes() const {
    return (wire ? wire->shared_unsent.shared_size() : 0) +
           (session.extra ? session.extra->shared_at_message.shared_size() : 0);
  }
  [[nodiscard]] size_t SharedMemory() const {
    return (wire ? wire->shared_unsent.SharedMemory() : 0) +
           (session.extra ? session.extra->shared_at_message.SharedMemory() : 0);
  }

  Session session;
  std::unique_ptr<Wire> wire;
  PerSide<int> fds{{-1, -1}};
  uint32_t position : 26 = 0;  // In the table's order.
  bool queued : 1 = false;
  bool queued_for_handshake : 1 = false;
  bool in_senders : 1 = false;
  bool awaits_proxy_header : 1 = false;
  bool address_admitted : 1 = false;
  bool address_counted : 1 = false;
  UpstreamPool::BackendId backend = UpstreamPool::kNone;
  PerSide<SocketFlags> flags{};
};

// With its share of the table and the timer, an idle session must stay within 256 bytes.
static_assert(sizeof(Connection) <= 200);

}  // namespace idlegate

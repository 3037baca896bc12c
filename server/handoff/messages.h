// What two gateway processes say to each other, during a takeover and after it. handoff.proto has
// their form on the wire.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "server/control/transfer.h"
#include "server/handoff/error.h"
#include "server/net/secret_bytes.h"
#include "server/net/unique_fd.h"
#include "server/transport/ticket_keys.h"
#include "server/worker/observer.h"

namespace idlegate::handoff {

// A new field does not raise the version.
inline constexpr uint32_t kFormatVersion = 2;
inline constexpr uint32_t kFirstVersion = 1;

// A received message owns the descriptors that its fields name, until Release().
struct DescriptorOwner {
  void Release() {
    for (UniqueFd& fd : descriptors) fd.Release();
  }

  std::vector<UniqueFd> descriptors;
};

// The takeover, in its order. Hello and Decline are the same in every version.

// New to old.
struct Hello {
  uint32_t newest_version = kFormatVersion;
};

// Either way, in place of the next step.
struct Decline {
  std::string cause;
};

// Old to new, while it still serves: all that the slow part of starting needs.
struct Offer : DescriptorOwner {
  uint32_t version = kFormatVersion;  // The format that it came in, which all that follows keeps.
  TimePoint now;
  uint64_t connections = 0;
  TicketKeys::State ticket_keys;
  std::vector<ListeningSocket> listeners;
  std::optional<ListeningSocket> admin;
  int handoff_fd = -1;
  std::string history;  // From EncodeHistory().
};

// New to old: its configuration works. The old process now stops.
struct Prepared {};

// The socket to a process that has been taken over, and still has sessions to close.
struct OldProcess {
  int fd = -1;
  std::string unread;
  std::string unsent;
  std::vector<SessionEvent> owed;  // For each of its sessions, what to publish should it die.
};

// Old to new.
struct State : DescriptorOwner {
  SessionId next_id = 1;
  std::vector<SessionSnapshot> sessions;
  std::vector<SessionEvent> owed;       // A close for each open session that cannot move.
  std::vector<OldProcess> still_older;  // Only in format 1.
  std::string events;                   // From EncodeEvents().
  // Those that such a session may yet close with. A process that lacks one declines now,
  // since it could not read that event later.
  std::vector<CloseReason> close_reasons;
  std::vector<PoolSnapshot> pools;
};

// New to old: it holds everything, and has touched nothing.
struct Holding {};

// Old to new. Sending it is the one moment at which the sessions change hands.
struct Commit {};

// What follows on the same socket, while the old process closes the sessions that cannot move.

// Old to new.
struct Events {
  std::vector<SessionEvent> events;
};

// New to old: Observer::MessagesFull() and LastMessagesFull().
struct SinksFull {
  bool operator==(const SinksFull&) const = default;

  bool full = false;
  bool full_for_last = false;
};

// New to old: it is to close its sessions within this span.
struct DrainOrder {
  Duration over{};
};

// Stands for a message that only another release can read. It is never sent.
struct Unknown {
  std::string cause;
};

using Message = std::variant<Hello, Decline, Offer, Prepared, State, Holding, Commit, Events,
                             SinksFull, DrainOrder, Unknown>;

struct FrameSize {
  size_t bytes = 0;
  size_t descriptors = 0;
};

// Returns the frame, and fills `descriptors`, which must be empty. Throws Error.
SecretBytes Encode(Message message, uint32_t version, std::vector<int>& descriptors);
// Empty until `input` holds the start of a frame. Throws Error.
std::optional<FrameSize> PeekFrame(std::string_view input);
// Reads any version. An Offer or a State takes `descriptors`. Throws Error.
Message Decode(std::string_view frame, std::span<UniqueFd> descriptors);

// Throws Error for any other message, with the cause if it has one.
template <typename Expected>
Expected& Expect(Message& message) {
  if (auto* expected = std::get_if<Expected>(&message)) return *expected;
  if (const auto* unknown = std::get_if<Unknown>(&message)) throw Error(unknown->cause);
  const auto* decline = std::get_if<Decline>(&message);
  throw Error(decline != nullptr ? decline->cause : "a message came out of turn");
}

}  // namespace idlegate::handoff

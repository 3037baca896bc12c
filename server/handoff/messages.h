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

#include "server/control/session_directory.h"
#include "server/control/transfer.h"
#include "server/handoff/error.h"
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

// The link to a still older process.
struct PredecessorState {
  int fd = -1;
  uint32_t version = kFormatVersion;  // Of the format that it speaks.
  std::string unread;
  std::string unsent;
  uint64_t last_call = 0;
  std::vector<SessionEvent> owed;  // For each of its sessions, what to publish should it die.
};

// Old to new.
struct State : DescriptorOwner {
  SessionId next_id = 1;
  std::vector<SessionSnapshot> sessions;
  std::vector<SessionEvent> owed;  // A close for each open session that stays.
  std::vector<PredecessorState> predecessors;
  std::string events;  // From EncodeEvents().
  // Those that a session which stays may yet close with. A process that lacks one declines now,
  // since it could not read that event later.
  std::vector<CloseReason> close_reasons;
};

// New to old: it holds everything, and has touched nothing.
struct Holding {};

// Old to new. Sending it is the one moment at which the sessions change hands.
struct Commit {};

// The link that the same socket then becomes, for as long as the old process runs.

// Old to new.
struct Events {
  std::vector<SessionEvent> events;
};

struct ClaimCall {
  SessionId session = 0;
  Identity identity;
};

// New to old.
struct ClaimAnswer {
  SessionId session = 0;
  bool granted = false;
};

// While it holds, the old process reads no message from a client.
struct SinksFull {
  bool full = false;
};

// The old process is to close its sessions within this span.
struct DrainOrder {
  Duration over{};
};

// Either way.
struct ListCall {
  uint64_t call = 0;
  SessionQuery query;
};

struct ListAnswer {
  uint64_t call = 0;
  SessionPage page;
};

struct CommandCall {
  uint64_t call = 0;
  SessionCommand command;
};

struct CommandAnswer {
  uint64_t call = 0;
  CommandResult result;
};

// Stands for a message that only a later release can read. It is never sent.
struct Unknown {
  std::string cause;
};

using Message = std::variant<Hello, Decline, Offer, Prepared, State, Holding, Commit, Events,
                             ClaimCall, ClaimAnswer, SinksFull, DrainOrder, ListCall, ListAnswer,
                             CommandCall, CommandAnswer, Unknown>;

struct FrameSize {
  size_t bytes = 0;
  size_t descriptors = 0;
};

// Returns the frame, and fills `descriptors`, which must be empty. Throws Error.
std::string Encode(Message message, uint32_t version, std::vector<int>& descriptors);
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

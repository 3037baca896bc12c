// What two gateway processes say to each other, during a takeover and after it.
//
// This is a format: a release reads every earlier version, of which tests/handoff keeps samples.
// Any change to a field or to its meaning makes a new version.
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
#include "server/handoff/archive.h"
#include "server/net/unique_fd.h"
#include "server/worker/observer.h"

namespace idlegate::handoff {

// Version 2 has the fields of 1, in states that a reader of 1 does not know.
inline constexpr uint32_t kFormatVersion = 2;

// A received message owns the descriptors that its fields name, until Release().
struct Carrier {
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
struct Offer : Carrier {
  uint32_t version = kFormatVersion;
  TimePoint now;
  uint64_t connections = 0;
  std::string ticket_keys;
  std::vector<ListeningSocket> listeners;
  std::optional<ListeningSocket> admin;
  int handoff_fd = -1;
  std::string history;  // From EventHub::ExportHistory().
};

// New to old: its configuration works. The old process now stops.
struct Prepared {};

struct PredecessorState {
  int fd = -1;
  std::string unread;
  std::string unsent;
  uint64_t last_call = 0;
  bool sinks_full = false;  // As it was last told.
  std::vector<SessionEvent> owed;
};

// Old to new.
struct State : Carrier {
  SessionId next_id = 1;
  std::vector<SessionSnapshot> sessions;
  std::vector<SessionEvent> owed;  // A close for each open session that stays.
  std::vector<PredecessorState> predecessors;
  std::string events;  // From EventHub::Export().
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

struct Pressure {
  bool full = false;
};

struct Hasten {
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

// A message's place here is its number in the format.
using Message =
    std::variant<Hello, Decline, Offer, Prepared, State, Holding, Commit, Events, ClaimCall,
                 ClaimAnswer, Pressure, Hasten, ListCall, ListAnswer, CommandCall, CommandAnswer>;

// A frame starts with the message's number in a byte, then its own whole size and the count of its
// descriptors in eight bytes each.
struct FrameSize {
  size_t bytes = 0;
  size_t descriptors = 0;
};

// Appends the message's descriptors to `descriptors`.
std::string Encode(Message message, std::vector<int>& descriptors);
// Empty until `input` holds that start. Throws Error.
std::optional<FrameSize> PeekFrame(std::string_view input);
// Takes `descriptors`, unless it throws Error.
Message Decode(std::string_view frame, std::span<UniqueFd> descriptors);

// Throws Error for any other message, with the cause if that is a Decline.
template <typename Expected>
Expected& Expect(Message& message) {
  if (auto* expected = std::get_if<Expected>(&message)) return *expected;
  const auto* decline = std::get_if<Decline>(&message);
  throw Error(decline != nullptr ? decline->cause : "a message came out of turn");
}

}  // namespace idlegate::handoff

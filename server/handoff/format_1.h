// Converts handoff format 1, which release 0.1 speaks. It has no tags: every field goes by its
// place. Damaged input throws std::runtime_error.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "server/handoff/messages.h"
#include "server/hub/event_state.h"

namespace idlegate::handoff::format_1 {

// `number` is the first byte of the frame, and `body` what follows the frame's start.
Message Read(uint8_t number, std::string_view body, std::span<const int> descriptors);
// Appends the body of any message that a new process sends, and returns its number.
uint8_t Write(Message& message, std::string& out);

// Where a framer stands in one side's stream. Each protocol gave the fields its own meaning.
struct Framer {
  uint64_t count = 0;
  uint32_t word = 0;
  std::array<uint8_t, 4> flags{};
};

// Each protocol's ListMembers() says what its tags are. Protocol::Restore() checks the values.
SavedState TagFraming(std::string_view protocol, const PerSide<Framer>& sides);

// From Offer::history, which may be empty, and State::events.
EventState ReadEvents(std::string_view history, std::string_view events, const EventFormat& format);

}  // namespace idlegate::handoff::format_1

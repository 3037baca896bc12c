#include <algorithm>

#include "server/handoff/messages.h"
#include "tests/fuzz/targets.h"

namespace idlegate::fuzz {
namespace {

std::string Rewritten(std::string_view frame, size_t descriptor_count) {
  // The decoder only moves descriptors about, so these need not be open.
  constexpr int kNeverOpen = 1 << 30;
  std::vector<UniqueFd> descriptors(descriptor_count);
  for (UniqueFd& fd : descriptors) fd = UniqueFd(kNeverOpen);
  handoff::Message message = handoff::Decode(frame, descriptors);
  if (const auto* unknown = std::get_if<handoff::Unknown>(&message))
    throw handoff::Error(unknown->cause);
  // Format 2 has no place for these.
  if (const auto* state = std::get_if<handoff::State>(&message)) {
    for (const handoff::OldProcess& older : state->still_older)
      descriptor_count -= older.fd >= 0 ? 1 : 0;
  }
  std::vector<int> named;
  std::string written(handoff::Encode(std::move(message), handoff::kFormatVersion, named));
  Require(named.size() == descriptor_count, "each descriptor has its place in the message");
  return written;
}

}  // namespace

void Handoff(std::string_view input) {
  bool accepted = false;
  try {
    while (const auto size = handoff::PeekFrame(input)) {
      const std::string_view frame = input.substr(0, size->bytes);
      input.remove_prefix(frame.size());
      const size_t descriptors = std::min(size->descriptors, frame.size());
      // Format 1 admits settings of a listener that format 2 refuses, so the first pass only
      // converts.
      const std::string converted = Rewritten(frame, descriptors);
      const size_t kept = handoff::PeekFrame(converted)->descriptors;
      const std::string written = Rewritten(converted, kept);
      accepted = true;
      Require(Rewritten(written, kept) == written, "a message passes on unchanged");
      accepted = false;
    }
  } catch (const handoff::Error&) {
    Require(!accepted, "what was read once can be read again");
  }
}

}  // namespace idlegate::fuzz

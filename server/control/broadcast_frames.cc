#include "server/control/broadcast_frames.h"

#include <set>
#include <utility>

namespace idlegate {

void BroadcastFrames::Style::Read(const std::shared_ptr<const Protocol>& its_protocol,
                                  const ProtocolState& state) {
  if (protocol != its_protocol) protocol = its_protocol;
  empty_frame.clear();
  empty_cause = protocol->Message(state, "", empty_frame);
}

BroadcastFrames::~BroadcastFrames() {
  std::set<std::shared_ptr<SharedBytes>> distinct;
  for (auto& [key, frame] : frames_) distinct.insert(std::exchange(frame.bytes, nullptr));
  for (const auto& bytes : distinct) {
    if (bytes.use_count() > 1) bytes->ChargeTo(buffered_);
  }
}

const BroadcastFrames::Frame& BroadcastFrames::Get(const Style& style, const ProtocolState& state,
                                                   uint32_t message) {
  const std::scoped_lock lock(mutex_);
  const auto [entry, added] =
      frames_.try_emplace({message, style.protocol, style.empty_cause, style.empty_frame});
  Frame& frame = entry->second;
  if (!added) return frame;
  std::string bytes;
  frame.cause = style.protocol->Message(state, broadcast_->messages()[message].body, bytes);
  if (frame.cause.empty()) frame.bytes = Share(message, std::move(bytes));
  return frame;
}

std::shared_ptr<SharedBytes> BroadcastFrames::Share(uint32_t message, std::string bytes) const {
  for (auto other = frames_.lower_bound({message, nullptr, {}, {}});
       other != frames_.end() && std::get<0>(other->first) == message; ++other) {
    const auto& known = other->second.bytes;
    if (known && known->view() == bytes) return known;
  }
  bytes.shrink_to_fit();
  return std::make_shared<SharedBytes>(std::move(bytes));
}

}  // namespace idlegate

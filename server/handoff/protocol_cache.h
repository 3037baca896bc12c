// The Protocol of each listener in a message, which saves and restores its sessions' framers.
#pragma once

#include <map>
#include <memory>

#include "server/handoff/error.h"
#include "server/protocol/protocol.h"

namespace idlegate::handoff {

class ProtocolCache {
 public:
  const Protocol& Of(const std::shared_ptr<const ListenerConfig>& listener) {
    auto& protocol = protocols_[listener.get()];
    if (!protocol) protocol = Protocol::For(listener);
    return *protocol;
  }

  ProtocolState Restore(const std::shared_ptr<const ListenerConfig>& listener,
                        const SavedState& saved) {
    const std::optional<ProtocolState> state = Of(listener).Restore(saved);
    Require(state.has_value(), "a framer's state is impossible");
    return *state;
  }

 private:
  std::map<const ListenerConfig*, std::unique_ptr<const Protocol>> protocols_;
};

}  // namespace idlegate::handoff

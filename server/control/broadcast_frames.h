// The frames of one broadcast: each is made once, whichever workers and sessions need it.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>

#include "server/control/broadcast.h"
#include "server/net/shared_queue.h"
#include "server/protocol/protocol.h"

namespace idlegate {

// Used from any thread.
class BroadcastFrames {
 public:
  // Sessions of one style get the same frames.
  struct Style {
    bool operator==(const Style&) const = default;
    // The frame of an empty message shows all that a session's state adds, such as a line's ending.
    void Read(const std::shared_ptr<const Protocol>& its_protocol, const ProtocolState& state);

    std::shared_ptr<const Protocol> protocol;
    std::string_view empty_cause;
    std::string empty_frame;
  };

  struct Frame {
    std::shared_ptr<SharedBytes> bytes;
    std::string_view cause;  // Why there are none.
  };

  BroadcastFrames(BroadcastPtr broadcast, std::atomic<int64_t>& buffered)
      : broadcast_(std::move(broadcast)), buffered_(buffered) {}
  // The frames that sessions still hold count in `buffered` from here on. Any earlier, and a large
  // one could reach `max_buffered` and so turn away its own receivers.
  ~BroadcastFrames();

  [[nodiscard]] const Broadcast& broadcast() const { return *broadcast_; }
  // `state` is that of any session of the style. The frame lasts as long as this object.
  const Frame& Get(const Style& style, const ProtocolState& state, uint32_t message);

 private:
  // Listeners that frame a message alike share the frame.
  std::shared_ptr<SharedBytes> Share(uint32_t message, std::string bytes) const;

  using Key = std::tuple<uint32_t, std::shared_ptr<const Protocol>, std::string_view, std::string>;

  const BroadcastPtr broadcast_;
  std::atomic<int64_t>& buffered_;
  std::mutex mutex_;
  std::map<Key, Frame> frames_;
};

}  // namespace idlegate

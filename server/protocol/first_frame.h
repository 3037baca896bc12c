// The greeting of the protocols that have none of their own: the first frame names the client.
#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

#include "config/config.h"
#include "config/regex.h"
#include "server/protocol/protocol.h"

namespace idlegate {

// As much of a client's first frame as has come.
struct FirstFrame {
  // No more than this is waited for, or looked at.
  static constexpr size_t kMaxSize = IdentityConfig::kMaxFrame;

  std::string_view bytes;  // With its length header, and without its delimiter.
  size_t header_size = 0;
  bool whole = false;
  size_t wire_size = 0;  // With its delimiter. It is 0 if `bytes` is only part of the frame.
  bool is_heartbeat = false;
  bool is_report = false;  // The framer knows that it is no login, so it may become an event.
  // Set by a framer that knows where its protocol has the name. Empty if this frame has none.
  std::optional<std::string> name;
};

// Whether a session must read the first frame before it starts, for a name or for the auth hook.
bool NeedsFirstFrame(const ListenerConfig& config);

std::string ToHex(std::string_view bytes);

// An odd number of digits, such as an IMEI's 15, is padded with a final F or else a leading 0.
// Returns nothing if there are other digits than decimal ones.
std::optional<std::string> FromBcd(std::string_view bytes);

// Finds and judges the first frames of one listener's clients.
class FirstFrameReader {
 public:
  // `config` must outlive it.
  explicit FirstFrameReader(const ListenerConfig& config);

  // Returns the text where the name should be, without checking that it is a valid name. Returns
  // nothing if `frame` does not have that part, or not yet.
  [[nodiscard]] std::optional<std::string> ExtractIdentity(const FirstFrame& frame) const;
  // Accepts the client on `frame`, or passes over a heartbeat. The frame stays in the stream,
  // unless it is a login that would become an event.
  [[nodiscard]] Opening Judge(const FirstFrame& frame) const;
  // Likewise for the first frame that `cut` finds in `input` and that is not to be skipped.
  [[nodiscard]] Opening Find(std::string_view input,
                             const std::function<Piece(std::string_view)>& cut,
                             const std::function<void(FirstFrame&)>& describe) const;

 private:
  const ListenerConfig& config_;
  std::optional<Regex> name_;
  std::optional<Regex> skip_;
};

}  // namespace idlegate

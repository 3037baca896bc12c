// The framers, and the few steps that they share. Private to this module.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string_view>

#include "server/protocol/protocol.h"

namespace idlegate {

using SharedListenerConfig = std::shared_ptr<const ListenerConfig>;

std::unique_ptr<const Protocol> MakeRaw(const SharedListenerConfig& config);
std::unique_ptr<const Protocol> MakeLine(const SharedListenerConfig& config);
std::unique_ptr<const Protocol> MakeLength(const SharedListenerConfig& config);
std::unique_ptr<const Protocol> MakeWebSocket(const SharedListenerConfig& config);
std::unique_ptr<const Protocol> MakeMqtt(const SharedListenerConfig& config);

inline std::string_view View(std::span<const char> bytes) { return {bytes.data(), bytes.size()}; }

inline Piece ErrorPiece(std::string_view rule, Fault fault = Fault::kMalformed) {
  return {.kind = Piece::Kind::kError, .fault = fault, .payload = rule};
}

inline Opening Malformed(std::string_view cause, std::string to_client = {}) {
  return {.status = Opening::Status::kRefused, .cause = cause, .to_client = std::move(to_client)};
}

// As much as `input` has, after `header` bytes, of a frame's `remaining` payload.
inline Piece TakePayload(uint64_t& remaining, std::string_view input, size_t header) {
  const size_t taken = std::min<uint64_t>(remaining, input.size() - header);
  remaining -= taken;
  return {.kind = Piece::Kind::kData,
          .boundary = remaining == 0 ? Boundary::kMessage : Boundary::kMidFrame,
          .size = header + taken,
          .payload = {input.data() + header, taken}};
}

// Repeats `step(state, input)` over a run of whole data messages, which a relay takes as one piece.
// The run stops at a boundary, so that the gateway's own frames still find a place in bulk traffic.
template <typename Step>
Piece JoinMessages(FramerState& state, std::string_view input, const Step& step) {
  const auto ends_message = [](const Piece& piece) {
    return piece.kind == Piece::Kind::kData && piece.boundary == Boundary::kMessage;
  };
  Piece run = step(state, input);
  if (!ends_message(run)) return run;
  while (run.size < input.size()) {
    const FramerState before = state;
    const Piece next = step(state, input.substr(run.size));
    if (!ends_message(next)) {
      state = before;
      break;
    }
    run.size += next.size;
  }
  return run;
}

}  // namespace idlegate

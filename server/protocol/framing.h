// The steps that all framers share. Private to this module.
#pragma once

#include <algorithm>
#include <concepts>
#include <memory>
#include <span>
#include <string_view>

#include "server/protocol/protocol.h"

namespace idlegate {

using SharedListenerConfig = std::shared_ptr<const ListenerConfig>;

inline std::string_view View(std::span<const char> bytes) { return {bytes.data(), bytes.size()}; }

inline Piece ErrorPiece(std::string_view rule, Fault fault = Fault::kMalformed) {
  return {.kind = Piece::Kind::kError, .fault = fault, .payload = rule};
}

inline Opening Malformed(std::string_view cause, std::string to_client = {}) {
  return {.status = Opening::Status::kRefused, .cause = cause, .to_client = std::move(to_client)};
}

// The first `size` bytes of `input` are in no frame. A line ending there is not data.
inline Piece StrayPiece(std::string_view input, size_t size) {
  const size_t ending = std::min(input.find_first_not_of("\r\n"), size);
  if (ending != 0) size = ending;
  return {.kind = Piece::Kind::kData,
          .role = ending != 0 ? Piece::Role::kFiller : Piece::Role::kStray,
          .size = size,
          .payload = input.substr(0, size)};
}

// For frames that begin with one of `starts`, where the next one should. Returns nothing if it
// does.
inline std::optional<Piece> SeekFrame(std::span<const std::string> starts, std::string_view input,
                                      bool passes_stray_bytes) {
  const auto may_start_at = [&](size_t at) {
    return std::ranges::any_of(starts, [rest = input.substr(at)](const std::string& start) {
      return rest.starts_with(start) || start.starts_with(rest);
    });
  };
  if (may_start_at(0)) {
    const auto starts_it = [&](const std::string& start) { return input.starts_with(start); };
    return std::ranges::any_of(starts, starts_it) ? std::nullopt : std::optional(Piece{});
  }
  if (!passes_stray_bytes) return ErrorPiece("a frame does not start with the configured bytes");
  size_t size = 1;
  while (size < input.size() && !may_start_at(size)) ++size;
  return StrayPiece(input, size);
}

// Takes `header` bytes and then as much of the `remaining` payload as `input` has.
template <std::unsigned_integral Count>
Piece TakePayload(Count& remaining, std::string_view input, size_t header) {
  const size_t taken = std::min<uint64_t>(remaining, input.size() - header);
  remaining -= static_cast<Count>(taken);
  return {.kind = Piece::Kind::kData,
          .boundary = remaining == 0 ? Boundary::kMessage : Boundary::kMidFrame,
          .size = header + taken,
          .payload = {input.data() + header, taken}};
}

// Repeats `step(input)` over a run of whole data messages, which a relay takes as one piece.
// The run stops at a boundary, so that the gateway's own frames still find a place in bulk traffic.
// `state` is what `step` changes, and is put back after a step that does not join the run.
template <typename State, typename Step>
Piece JoinMessages(State& state, std::string_view input, const Step& step) {
  const auto ends_message = [](const Piece& piece) {
    return piece.kind == Piece::Kind::kData && piece.boundary == Boundary::kMessage &&
           piece.role != Piece::Role::kLogin;
  };
  Piece run = step(input);
  if (!ends_message(run) || run.role == Piece::Role::kFiller) return run;
  while (run.size < input.size()) {
    const State before = state;
    const Piece next = step(input.substr(run.size));
    if (!ends_message(next)) {
      state = before;
      break;
    }
    run.size += next.size;
  }
  return run;
}

}  // namespace idlegate

// What the framers of trackers share. None of them reports an error: bytes that cannot be made out
// pass as stray ones, up to the next frame.
#pragma once

#include "server/net/bytes.h"
#include "server/protocol/framed_protocol.h"

namespace idlegate::tracker {

inline constexpr size_t kNotFound = std::string_view::npos;

// The members of a `Framer` that are the same for all.
struct Framer {
  static constexpr bool kFinEndsMessage = true;

  static std::string_view Frame(const auto&, std::string_view body, std::string& out) {
    out += body;
    return {};
  }

  // None takes `heartbeat.between_frames`.
  static bool AtFrameStart(const auto&, Side) { return false; }
};

inline Protocol::Traits TraitsOf(const ListenerConfig& config, bool has_login) {
  return {.greets = NeedsFirstFrame(config),
          .forwards_heartbeats = config.heartbeat.forward,
          .passes_pings = true,
          .hears_any_byte = true,
          .marks_login = has_login,
          .acknowledges = true};
}

// These bytes end a frame.
inline Piece Ending(std::string_view bytes, Piece::Role role = Piece::Role::kFrame) {
  return {.kind = Piece::Kind::kData, .role = role, .size = bytes.size(), .payload = bytes};
}

inline Piece Unfinished(std::string_view bytes) {
  Piece piece = Ending(bytes);
  piece.boundary = Boundary::kMidFrame;
  return piece;
}

// Only a device pings. Its server answers only what was passed on, so that answer must cross.
inline Piece Heartbeat(Side from, size_t size) {
  const bool answer = from == Side::kUpstream;
  return {
      .kind = answer ? Piece::Kind::kPong : Piece::Kind::kPing, .crosses = answer, .size = size};
}

// Whether `input` starts with `start`, or could with more bytes.
inline bool MayStartWith(std::string_view input, std::string_view start) {
  return input.starts_with(start.substr(0, input.size()));
}

inline bool IsDigits(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c >= '0' && c <= '9'; });
}

inline bool IsBcd(std::string_view bytes) {
  return std::ranges::all_of(bytes, [](uint8_t byte) { return byte < 0xA0 && (byte & 15) < 10; });
}

// The bytes before the next place of which `starts_frame(rest)` is true.
Piece StrayBefore(std::string_view input, const auto& starts_frame) {
  size_t size = 1;
  while (size < input.size() && !starts_frame(input.substr(size))) ++size;
  return StrayPiece(input, size);
}

}  // namespace idlegate::tracker

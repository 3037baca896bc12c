// What a session keeps for its next upstream: its opening, and the client's frames that the present
// one may not have. The Relay shows it each frame that passes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/net/lazy.h"
#include "server/session/step.h"

namespace idlegate {

class Replay {
 public:
  // One write to the upstream: the client's bytes in it, and its size with heartbeats and TLS.
  struct Write {
    uint64_t frames = 0;
    uint64_t wire = 0;
  };

  // What an idle session does without.
  struct Journal {
    std::string frames;
    ProtocolState framing{};  // At the start of `frames`.
    bool headless = false;    // The start of the first message is no longer kept.
    uint64_t sent = 0;        // So much of `frames` was written to the present upstream.
    std::vector<Write> writes;
    TimePoint pruned_at;
    uint64_t size_when_pruned = 0;
    std::string unanswered_ping;  // The client's, which was forwarded.
    std::string swallowed;        // The answers to a replayed login.
  };

  struct State {
    // The PROXY header, the greeting and the login frames. It holds credentials.
    std::string opening;
    Lazy<Journal> journal;
    uint32_t preamble_size = 0;
    uint32_t greeting_size = 0;
    uint8_t login_frames = 0;  // Whole ones.
    uint8_t answers_passed = 0;
    uint8_t answers_to_swallow = 0;
    bool skipping : 1 = false;  // The rest of the client's message, whose start is lost.
    bool awaits_reply : 1 = false;
    bool lacks_opening : 1 = false;  // There was no room for it.
    bool stops_at_boundaries : 1 = false;
    bool answered_otherwise : 1 =
        false;  // A replayed login has had a frame that does not accept it.
  };

  explicit Replay(State state) : state_(std::move(state)) {}
  [[nodiscard]] const State& state() const { return state_; }
  [[nodiscard]] State Release() && { return std::move(state_); }
  [[nodiscard]] std::string_view BrokenInvariant() const;

  [[nodiscard]] std::string_view preamble() const;
  [[nodiscard]] std::string_view greeting() const;
  [[nodiscard]] std::string_view login() const;
  // The client's frames that no upstream has been sent.
  [[nodiscard]] std::string_view held() const;
  // Another upstream could be sent all of the message that the client has begun.
  [[nodiscard]] bool KeepsUnfinishedMessage(const Step& step) const;
  // What counts towards `max_buffered`.
  [[nodiscard]] size_t memory() const;

  void KeepPreamble(Step& step, std::string_view header);
  void KeepGreeting(Step& step, std::string_view greeting);

  // Whether this side's messages must come one at a time, to be counted.
  [[nodiscard]] bool Counts(const Step& step, Side from) const;
  // Each returns whether the data is to be passed on.
  [[nodiscard]] bool FromClient(Step& step, std::string_view bytes, const Piece& piece);
  [[nodiscard]] bool FromUpstream(const Step& step, std::string_view bytes, const Piece& piece);
  void HeartbeatForwarded(Side from, std::string_view frame, Piece::Kind kind);
  // `wire` bytes have gone to the upstream's stream, with all of held() unless that is withheld.
  void Written(Step& step, size_t wire);

  // Forgets the frames that the upstream's host has acknowledged.
  void Prune(Step& step);
  void PruneIfStale(Step& step);
  [[nodiscard]] TimePoint PruneDeadline() const;
  // How many of the client's bytes are among the last `wire` bytes that were written.
  [[nodiscard]] size_t FramesAmongLast(uint64_t wire) const;
  // The upstream has gone without the last `undelivered` of the client's bytes. Each message that
  // has one of them is held again. Returns false if one is lost, since its start is no longer kept.
  [[nodiscard]] bool TakeBack(const Step& step, size_t undelivered);

  // The login is sent again, so the answers that the client has had are swallowed.
  void BeginSwallowing() {
    state_.answers_to_swallow = state_.answers_passed;
    state_.answered_otherwise = false;
  }
  [[nodiscard]] bool LoginUnanswered() const {
    return state_.answers_to_swallow == state_.answers_passed && !state_.answered_otherwise;
  }
  void StopAtBoundaries(bool stop) { state_.stops_at_boundaries = stop; }
  [[nodiscard]] std::string TakeUnansweredPing();
  [[nodiscard]] std::string TakeSwallowed();
  // Frees the Journal once it is empty.
  void Trim();

 private:
  [[nodiscard]] bool Keep(Step& step, size_t at, std::string_view bytes);
  void Forget(const Step& step, size_t delivered, size_t longest_unfinished);

  State state_;
};

}  // namespace idlegate

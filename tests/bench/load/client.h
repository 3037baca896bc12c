// One simulated device: it greets, asks, checks every byte of each reply, and times it.
#pragma once

#include <vector>

#include "tests/bench/load/link.h"
#include "tests/bench/load/script.h"

namespace idlegate::bench {

// What all the clients have seen.
struct Tally {
  size_t welcomed = 0;
  size_t ended = 0;
  size_t wrong_replies = 0;
  size_t unasked_bytes = 0;
  std::vector<Clock::duration> round_trips;
};

class Client final : public Link {
 public:
  Client(Poller& poller, UniqueFd fd, SSL_CTX* tls, const Script& script, Tally& tally, size_t id);

  // Sends the request now, whether or not earlier ones have been answered.
  void Ask(const Exchange& exchange);
  // Finishes sending as soon as it is welcomed.
  void LeaveAtOnce() { leaves_ = true; }
  // Acts like a dead host from now on: it does not answer a close with its own.
  void PlayDead() { dead_ = true; }

  [[nodiscard]] Clock::time_point asked_at() const { return asked_at_; }
  [[nodiscard]] Clock::time_point ended_at() const { return ended_at_; }

 private:
  struct Question {
    Clock::time_point asked_at;
    std::string_view missing;  // Of its reply.
    std::optional<char> last_byte;
  };

  void OnBytes(std::string_view bytes) override;
  void OnEnd() override;

  const Script& script_;
  Tally& tally_;
  std::string greeting_;
  std::string welcome_;
  std::vector<Question> unanswered_;
  Clock::time_point asked_at_;
  Clock::time_point ended_at_;
  bool welcomed_ = false;
  bool leaves_ = false;
  bool dead_ = false;
};

}  // namespace idlegate::bench

// Moves a session's frames: data goes to the other side or to the gateway's own service, heartbeats
// go no further, and the gateway's own frames are written only between the frames that pass.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "server/net/lazy.h"
#include "server/session/liveness.h"
#include "server/session/step.h"

namespace idlegate {

// It tells `liveness` what each frame means for the clocks.
class Relay {
 public:
  struct Buffers {
    struct Stream {
      std::string held;  // Read from this side, and not yet enough to act on.
      // The gateway's own frames for this side, which wait for the end of a frame or of a message.
      std::string after_frame;
      std::string after_message;
    };

    PerSide<Stream> sides;
    SharedQueue sent_messages;  // For the client, after its `after_message`.
    std::string message;        // The client's, being assembled where the gateway is the server.
  };

  struct State {
    Lazy<Buffers> buffers;
    ProtocolState framing{};
    uint64_t bytes_in = 0;  // From the client.
    uint64_t bytes_out = 0;
    // Where the stream that goes to each side stands.
    PerSide<Boundary> boundary{{Boundary::kMessage, Boundary::kMessage}};
  };

  // How far Frames() came, and what the session must see to before it goes on.
  struct Progress {
    enum class Stop : uint8_t { kNone, kNoRoom, kLastFrame, kBrokenRule, kBoundary };

    size_t taken = 0;
    Stop stop = Stop::kNone;
    std::string_view detail;  // The last frame, or the rule.
    Fault fault = Fault::kNone;
  };

  enum class Sent : uint8_t { kDone, kRefused, kBusy };

  explicit Relay(State state) : state_(std::move(state)) {}
  [[nodiscard]] const State& state() const { return state_; }
  // For the opening exchange, which the protocol reads by other calls than Next().
  [[nodiscard]] ProtocolState& framing() { return state_.framing; }

  [[nodiscard]] Boundary boundary(Side to) const { return state_.boundary[to]; }
  // The client's bytes that can go nowhere until more come.
  [[nodiscard]] size_t unfinished_bytes() const;
  // What counts towards `max_buffered`, apart from frames that other sessions share.
  [[nodiscard]] size_t own_memory() const;
  [[nodiscard]] const SharedQueue* sent_messages() const {
    return state_.buffers ? &state_.buffers->sent_messages : nullptr;
  }

  void CountInput(Step& step, size_t size);
  void CountOutput(Step& step, size_t size);
  [[nodiscard]] std::string TakeHeld(Side from);
  void Hold(Side from, std::string bytes) { state_.buffers.Get().sides[from].held.swap(bytes); }

  // What it does not take is undecided. `input` must last until Flush().
  Progress Frames(Step& step, Liveness& liveness, Side from, std::span<char> input);
  // The stream has ended, so `held` will never become a heartbeat.
  Progress LastBytes(Step& step, Liveness& liveness, Side from, std::string_view held, bool clean);
  // Forwards `bytes`, which end at `boundary`.
  void Pass(Step& step, Liveness& liveness, Side to, std::string_view bytes, Boundary boundary);
  // The stream to a side stands at `boundary`, so own frames that waited for that are written.
  void Reached(Step& step, Liveness& liveness, Side to, Boundary boundary);
  // Now, or at the end of the frame that is passing.
  void Ping(Step& step, Liveness& liveness, Side to);
  // Answers the whole frame `ping`, if there is one.
  void AnswerPing(Step& step, Liveness& liveness, Side from, std::string_view ping);
  // Takes all of the client's `frames`, or none and says why in `cause`.
  Sent SendMessages(Step& step, Liveness& liveness, SharedQueue& frames, std::string_view& cause);
  // Hands what the step has gathered to the host.
  void Flush(Step& step, Liveness& liveness);

  // Drops what was read from the upstream and what waits for it, so that another can begin.
  void ForgetUpstream(const Step& step);
  // Also releases it, and leaves the session as if it had never dialled.
  void DropUpstream(Step& step, Liveness& liveness, Lifecycle& lifecycle, bool reset);
  void DropUnfinishedMessage();
  // Frees the Buffers once they are empty.
  void Trim();

 private:
  // Each returns false if the message has grown past `limits.max_message`.
  bool Data(Step& step, Liveness& liveness, Side from, std::string_view bytes, const Piece& piece);
  bool Serve(Step& step, Liveness& liveness, std::string_view bytes, const Piece& piece);
  void Heartbeat(Step& step, Liveness& liveness, Side from, std::string_view frame,
                 const Piece& piece);
  void Acknowledge(Step& step, std::string_view message);
  bool WriteOwnFrame(Step& step, Side to, Boundary needs, std::string_view frame);
  void FlushSide(Step& step, Liveness& liveness, Side to);
  void SendShared(Step& step, Liveness& liveness, SharedQueue& frames);

  [[no_unique_address]] State state_;
};

}  // namespace idlegate

// A protocol as a peer writes and reads it, with none of the gateway's own code.
#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "server/net/side.h"
#include "tests/sim/random.h"

namespace idlegate::sim {

struct Dialect;

struct Message {
  std::vector<std::string> frames;
  std::string body;  // As an event gives it.
  std::string echo;  // As an echo returns it.
};

struct Frame {
  enum class Kind : uint8_t { kIncomplete, kData, kPing, kPong, kFarewell };

  Kind kind = Kind::kIncomplete;
  size_t size = 0;
  int tag = 0;  // Of a heartbeat. Only a peer's own pings have one above 0.
};

// What a script may ask of a protocol, and what the checks must allow for.
struct Manners {
  enum class Forwarding : uint8_t { kNever, kOptional, kAlways };

  // The listener's keys: its protocol or preset, and parts of `heartbeat` and `identity`.
  std::string keys;
  std::string heartbeat;
  std::string identity = "from: first_frame, ";
  std::string goodbye;
  std::string welcome;         // What an upstream must say first.
  std::string login_accepted;  // Where the protocol has a frame for that.

  size_t opening_steps = 0;  // Greetings, each of which has an answer.
  size_t largest_body = SIZE_MAX;
  bool framed = true;
  bool needs_upstream = false;
  bool websocket = false;
  bool negotiates = false;    // The heartbeat timeout is one and a half times the keep-alive.
  bool broker = false;        // It drops a client's older session, and vouches for the name.
  bool server_first = false;  // The upstream is dialled before the hook is asked.
  bool acknowledges = false;  // As the server, the gateway answers messages.
  bool login_is_report = false;

  Forwarding forwarding = Forwarding::kNever;
  bool gateway_pings = false;
  bool passes_pings = false;  // `upstream_interval` passes the client's own.
  bool upstream_pings = true;
  bool answered = true;
  bool tagged = true;                 // An answer says which ping it is for.
  bool beats_between_frames = false;  // Also between those of one message.
  bool may_miss_beats = false;        // Depending on the reads, one may pass as data.
};

class Speech {
 public:
  virtual ~Speech() = default;

  [[nodiscard]] virtual std::string Name(size_t number) const {
    return "n" + std::to_string(number);
  }
  // Only where the protocol greets.
  [[nodiscard]] virtual std::string Greeting(const Dialect&, size_t /*step*/) const { return {}; }
  [[nodiscard]] virtual std::string Answer(size_t /*step*/) const { return {}; }
  // The size of a whole greeting, or answer that accepts, at the start of `input`. Otherwise 0.
  [[nodiscard]] virtual size_t OpeningSize(std::string_view /*input*/, size_t /*step*/) const {
    return 0;
  }
  // The first message, where that names the client or goes to the hook.
  [[nodiscard]] virtual Message Login(const std::string& /*name*/) const { return {}; }

  // Only for trackers: a frame of data with this body.
  [[nodiscard]] virtual std::string Carry(Side, const std::string& /*body*/) const { return {}; }
  [[nodiscard]] virtual Message Data(const Dialect& dialect, Side from, size_t size,
                                     Random& random) const = 0;
  [[nodiscard]] virtual std::string Heartbeat(Side from, Frame::Kind kind, int tag) const = 0;
  // `input` is not empty.
  [[nodiscard]] virtual Frame Scan(std::string_view input) const = 0;

  Manners manners;

 protected:
  using Kind = Frame::Kind;

  static constexpr size_t kNotFound = std::string_view::npos;

  static Message Whole(const std::string& frame) { return {{frame}, frame, frame}; }

  // `frame`, if all of it has come.
  static Frame IfWithin(std::string_view input, Frame frame) {
    return frame.size <= input.size() ? frame : Frame{};
  }

  // Some start like a heartbeat, and none is one.
  static std::string Text(size_t size, Random& random) {
    std::string text = random.Pick({"d", "d", "P", "PIN", "PONg"});
    const size_t end = text.size() + size;
    size_t at = text.size();
    text.resize(end + sizeof(uint64_t));
    for (; at < end; at += sizeof(uint64_t)) {
      // Eight letters from 'a' to 'p' at a time.
      const uint64_t letters = (random.Next() & 0x0f0f'0f0f'0f0f'0f0f) + 0x6161'6161'6161'6161;
      std::memcpy(&text[at], &letters, sizeof letters);
    }
    text.resize(end);
    return text;
  }

  // Text that holds `lure`, which would mean something outside a payload.
  static std::string TextAround(std::string_view lure, size_t size, Random& random) {
    std::string text = Text(size, random);
    return text.insert(random.Between(0, text.size()), lure);
  }
};

}  // namespace idlegate::sim

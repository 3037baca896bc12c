// What a session needs to know of a wire protocol: bytes in, frames out, and no I/O.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "config/config.h"
#include "server/net/address.h"
#include "server/protocol/close_reason.h"

namespace idlegate {

enum class Side : uint8_t { kClient, kUpstream };

constexpr Side Other(Side side) { return side == Side::kClient ? Side::kUpstream : Side::kClient; }

inline constexpr std::array kSides{Side::kClient, Side::kUpstream};

template <typename T>
struct PerSide : std::array<T, 2> {
  constexpr T& operator[](Side side) { return this->data()[static_cast<size_t>(side)]; }
  constexpr const T& operator[](Side side) const { return this->data()[static_cast<size_t>(side)]; }
};

// Where a framer stands in one side's stream. It starts as zeros and each protocol gives the
// fields its own meaning, which is part of the handoff format.
struct FramerState {
  uint64_t count = 0;
  uint32_t word = 0;
  std::array<uint8_t, 4> flags{};
};

using ProtocolState = PerSide<FramerState>;

// A place in a stream. A later one admits all that an earlier one does.
enum class Boundary : uint8_t {
  kMidFrame,
  kFrame,    // Between the fragments of a message, where only control frames may go.
  kMessage,  // Anything may go here.
};

enum class Fault : uint8_t { kNone, kMalformed, kBadText, kTooBig };

inline constexpr std::string_view kOverMaxMessage = "a message is over limits.max_message";

// The next stretch of a stream. Only kData can be part of a frame.
struct Piece {
  enum class Kind : uint8_t {
    kNeedMore,  // Undecided, within a few hundred bytes: offer them again with what follows.
    kData,
    kPing,
    kPong,
    kPingOrPong,
    kLast,  // A frame that announces the end: WebSocket Close, MQTT DISCONNECT.
    kError,
  };

  Kind kind = Kind::kNeedMore;
  Boundary boundary = Boundary::kMessage;  // Where kData ends. kMessage ends a message.
  Fault fault = Fault::kNone;
  uint8_t trim = 0;  // Bytes of delimiter to drop from the end of the joined payloads.
  size_t size = 0;   // Bytes of the input that it covers; not 0, but for kNeedMore and kError.
  // Of kData from a client, where the gateway is the server. Of kError, the rule that was broken:
  // a literal, with nothing of the peer's in it.
  std::string_view payload;
};

// A step of a protocol's opening exchange.
struct Opening {
  enum class Status : uint8_t {
    kNeedMore,  // Offer the same bytes again with what follows.
    kPass,      // `size` bytes are ordinary frames that come before the opening one.
    kAccepted,
    kRefused,  // For `reason`. From an upstream, see Protocol::ReadAnswer().
    kProbe,    // A health check: send `to_client` and report nothing.
  };

  Status status = Status::kNeedMore;
  size_t size = 0;  // Bytes consumed. What is left goes through Next().
  CloseReason reason = CloseReason::kProtocolError;
  std::string_view cause;   // For the log: a literal, with nothing of the client's in it.
  std::string to_client;    // If accepted, it is sent once the client is admitted.
  std::string to_upstream;  // Likewise.
  std::optional<std::string> identity;  // If the listener's source is in these bytes.
  std::optional<Address> address;       // From a trusted X-Forwarded-For.
  // For the auth hook, and filled only where there is one.
  std::string frame;
  std::vector<std::pair<std::string, std::string>> fields;   // Such as "path" and "username".
  std::vector<std::pair<std::string, std::string>> headers;  // With names in lower case.
};

// One listener's protocol. It is immutable and shared by all workers; each session brings its
// own state. Functions that write a frame append it to `out`; by default they write nothing.
class Protocol {
 public:
  struct Traits {
    bool greets = false;               // A session starts with ReadGreeting().
    bool awaits_answer = false;        // The upstream admits the client, through ReadAnswer().
    bool talks_before_answer = false;  // The client's frames pass while the answer is awaited.
    bool forwards_heartbeats = false;  // They pass end to end, and are only watched.
    bool pings_client = false;         // Ping() can be used towards that side.
    bool pings_upstream = false;
    bool probes_upstream = false;    // Any upstream may be pinged, whatever the settings.
    bool upstream_replaces = false;  // The upstream itself drops a client's older connection.
    bool assembles_echo = false;     // An echo goes through Echo(), not back as it came.
    bool unframed = false;           // Every byte of both sides is data.
    bool opaque_upstream = false;    // The upstream's bytes are not parsed: kMidFrame says nothing.
    bool fin_ends_message = false;   // An unfinished last frame is still a message.
  };

  static std::unique_ptr<const Protocol> For(const std::shared_ptr<const ListenerConfig>& config);
  virtual ~Protocol() = default;

  [[nodiscard]] const Traits& traits() const { return traits_; }

  // `input` is not empty. It is changed, by unmasking, only where the gateway is the server. The
  // frames found are the same for any split of the stream.
  virtual Piece Next(ProtocolState& state, Side from, std::span<char> input) const = 0;

  // `input` is all that the client has sent and no step has consumed. The cost of a call grows
  // only with the bytes that are new. `ready` is what a health check is told.
  virtual Opening ReadGreeting(ProtocolState& state, std::string_view input, const Address& peer,
                               bool ready) const = 0;
  // Likewise for the upstream. After kRefused for kDenied, send `to_client` and then, unless
  // RefusalIsWhole(), what Next() finds in the upstream's stream up to a kLast or its end. For any
  // other reason the answer was malformed, and Refuse() speaks for it.
  virtual Opening ReadAnswer(ProtocolState& state, std::string_view input) const;
  [[nodiscard]] virtual bool RefusalIsWhole(const ProtocolState& state) const;
  // Turns away a client whose greeting was accepted: an HTTP error, a CONNACK, or `goodbye`.
  virtual void Refuse(const ProtocolState& state, CloseReason reason, std::string& out) const;

  // For the log: what is missing of a greeting, or of a frame, that has not ended.
  [[nodiscard]] virtual std::string_view Awaited(bool greeting) const;

  // Whether this session's upstream has ever answered a ping. Needs `probes_upstream`.
  [[nodiscard]] virtual bool UpstreamAnswersPings(const ProtocolState& state) const;
  // A ping may go at Boundary::kFrame.
  virtual void Ping(const ProtocolState& state, Side to, std::string& out) const;
  // Answers the whole frame `ping`, unless pongs are off. Returns where the answer may go.
  virtual Boundary Pong(const ProtocolState& state, Side to, std::string_view ping,
                        std::string& out) const;
  // Frames one message to the client. Returns why it cannot, or an empty view.
  virtual std::string_view Message(const ProtocolState& state, std::string_view body,
                                   std::string& out) const;
  // Frames the message that Next() has just ended, as the type that it came in.
  virtual void Echo(const ProtocolState& state, std::string_view body, std::string& out) const;
  // Answers the client's whole kLast frame, where the gateway is the server.
  virtual void AnswerLast(std::string_view frame, std::string& out) const;
  // The last words to a side after a verdict, if any: `goodbye`, a Close, a DISCONNECT. `at` is
  // kFrame or kMessage.
  virtual void Farewell(const ProtocolState& state, Side to, Boundary at, CloseReason reason,
                        Fault fault, std::string& out) const;

  // What the opening exchange agreed, where that replaces the configured value.
  [[nodiscard]] virtual Duration HeartbeatTimeout(const ProtocolState& state,
                                                  Duration configured) const;
  [[nodiscard]] virtual Duration UpstreamInterval(const ProtocolState& state,
                                                  Duration configured) const;

 protected:
  Protocol(std::shared_ptr<const ListenerConfig> config, const Traits& traits)
      : config_(std::move(config)), traits_(traits) {}

  [[nodiscard]] const ListenerConfig& config() const { return *config_; }
  // The `goodbye` text with its reason filled in, if there is one.
  [[nodiscard]] std::optional<std::string> Goodbye(CloseReason reason) const;
  // Whether a message of this size may be announced. Only one that is assembled has a limit.
  [[nodiscard]] bool Admits(uint64_t message_size) const;

 private:
  std::shared_ptr<const ListenerConfig> config_;
  Traits traits_;
};

}  // namespace idlegate

// What a session needs to know of a wire protocol: bytes in, frames out, and no I/O.
#pragma once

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
#include "server/net/side.h"
#include "server/protocol/close_reason.h"
#include "server/protocol/protocol_state.h"

namespace idlegate {

// A place in a stream. Whatever may be inserted at one value may also be at the later values.
enum class Boundary : uint8_t {
  kMidFrame,
  kFrame,    // Between the fragments of a message, where only control frames may go.
  kMessage,  // Anything may go here.
};

enum class Fault : uint8_t { kNone, kMalformed, kBadText, kTooBig };

inline constexpr std::string_view kOverMaxMessage = "a message is over limits.max_message";

// The next bytes of a stream. kData may be part of a frame; a heartbeat is always a whole one.
struct Piece {
  enum class Kind : uint8_t {
    kNeedMore,  // Call again with these bytes and more. They are a few hundred at most.
    kData,
    kPing,
    kPong,
    kPingOrPong,
    kLast,  // A frame that announces the end: WebSocket Close, MQTT DISCONNECT.
    kError,
    kDiscarded,  // Bytes that must go nowhere: what follows a plain HTTP request.
  };

  // What kData is.
  enum class Role : uint8_t {
    kFrame,
    kLogin,   // A whole login, or the answer that accepts one. Only with Traits::marks_login.
    kStray,   // Bytes that are in no frame. They are data, but no message is counted for them.
    kFiller,  // Relayed like data, but only a sign of life. As a kPing, it has no answer.
    kOwn,     // A kPong that answers the gateway's own ping, where other heartbeats are forwarded.
  };

  Kind kind = Kind::kNeedMore;
  Role role = Role::kFrame;
  bool crosses = false;  // A heartbeat that is relayed even where heartbeats are not forwarded.
  Boundary boundary = Boundary::kMessage;  // Where kData ends. kMessage ends a message.
  Fault fault = Fault::kNone;
  uint8_t trim = 0;  // Bytes of delimiter to drop from the end of the joined payloads.
  // Bytes of the input that it covers. kNeedMore and kError cover none, nor does the kData that
  // ends a frame because the next one has begun.
  size_t size = 0;
  // For kData, the client's bytes without framing, where the gateway is the server. For kError, the
  // rule that was broken: a literal, so that none of the peer's bytes reach the log.
  std::string_view payload;
};

// A step of a protocol's opening exchange.
struct Opening {
  enum class Status : uint8_t {
    kNeedMore,  // Call again with these bytes and more.
    kPass,      // `size` bytes come before the opening frame: see ReadGreeting() and ReadAnswer().
    kAccepted,
    kRefused,  // `reason` says why. Protocol::ReadAnswer() describes an upstream's refusal.
    kProbe,    // A health check: send `to_client` and report nothing.
  };

  Status status = Status::kNeedMore;
  size_t size = 0;  // Bytes consumed. What is left goes through Next().
  CloseReason reason = CloseReason::kProtocolError;
  std::string_view cause;     // A literal, so that none of the client's bytes reach the log.
  std::string backend_fault;  // Set if a refusal says that the upstream itself is not working.
  std::string to_client;      // If accepted, it is sent once the client is admitted.
  std::string to_upstream;    // Likewise.
  std::optional<std::string> identity;      // Set if `identity.from` points into these bytes.
  std::optional<Address> address;           // From a trusted X-Forwarded-For.
  std::optional<std::string> claimed_name;  // The one that `identity.must_match` points to.
  // For the auth hook, and filled only where there is one.
  std::string frame;
  std::vector<std::pair<std::string, std::string>> fields;   // Such as "path" and "username".
  std::vector<std::pair<std::string, std::string>> headers;  // With names in lower case.
};

// Empty unless this answer of an upstream shows that it is not working.
inline std::string_view BackendFault(const Opening& answer) {
  const bool malformed =
      answer.status == Opening::Status::kRefused && answer.reason != CloseReason::kDenied;
  return malformed ? answer.cause : answer.backend_fault;
}

// What the auth hook's refusal says beyond CloseReason::kDenied.
struct Rejection {
  enum class Kind : uint8_t { kForbidden, kUnauthenticated, kHookFailed };

  // For the client to read.
  [[nodiscard]] std::string_view Word(CloseReason reason) const {
    return kind == Kind::kHookFailed ? "unavailable" : Name(reason);
  }

  Kind kind = Kind::kForbidden;
  std::string challenge;  // For WWW-Authenticate.
};

using Headers = std::vector<std::pair<std::string, std::string>>;

enum class LastWord : uint8_t {
  kGoingAway,  // The backend stops or restarts.
  kNormal,
  kObjection,  // To this client.
};

class StateMembers;

// One listener's protocol. It is immutable and shared by all workers; each session brings its
// own state. Functions that write a frame append it to `out`; by default they write nothing.
class Protocol {
 public:
  struct Traits {
    bool greets = false;               // A session starts with ReadGreeting().
    bool awaits_answer = false;        // The upstream admits the client, through ReadAnswer().
    bool forwards_heartbeats = false;  // They pass end to end, and are only watched.
    bool pings_client = false;         // Ping() can be used towards that side.
    bool pings_upstream = false;
    bool passes_pings = false;       // `upstream_interval` passes on the client's own pings.
    bool probes_upstream = false;    // The protocol's own ping needs no setting to be used.
    bool upstream_replaces = false;  // The upstream itself drops a client's older connection.
    bool assembles_echo = false;     // An echo goes through Echo(), not back as it came.
    bool unframed = false;           // Every byte of both sides is data.
    bool opaque_upstream = false;    // The upstream's bytes are not parsed, and are all kMidFrame.
    bool fin_ends_message = false;   // An unfinished last frame is still a message.
    bool hears_any_byte = false;     // Even part of a frame shows that the client is alive.
    bool marks_login = false;        // A reconnect replays and swallows only a Piece::Role::kLogin.
    bool acknowledges = false;       // As the server, it answers some messages: see Acknowledge().
  };

  static std::unique_ptr<const Protocol> For(const std::shared_ptr<const ListenerConfig>& config);
  virtual ~Protocol() = default;

  [[nodiscard]] const Traits& traits() const { return traits_; }

  // Save() and Restore() carry a state to another process, which may be another release. Restore()
  // ignores a tag that it does not know, and returns nothing for values that the framer cannot use.
  [[nodiscard]] SavedState Save(ProtocolState state) const;
  [[nodiscard]] std::optional<ProtocolState> Restore(const SavedState& saved) const;

  // Finds the piece that `input` starts with. `input` is not empty, and is unmasked in place where
  // the gateway is the server. The frames found are the same for any split of the stream.
  virtual Piece Next(ProtocolState& state, Side from, std::span<char> input) const = 0;
  // Likewise, but the piece never covers more than one message. Only for `reconnect`.
  virtual Piece NextOne(ProtocolState& state, Side from, std::span<char> input) const;

  // `input` is all that the client has sent and no earlier call has consumed. The cost of a call
  // grows only with the bytes that are new. `ready` is the answer to a health check. The bytes of
  // a kPass are ordinary frames. With kNeedMore, `to_client` is sent at once.
  virtual Opening ReadGreeting(ProtocolState& state, std::string_view input, const Address& peer,
                               bool ready) const = 0;
  // Reads the upstream's answer in the same way. If it is kRefused for kDenied, the caller sends
  // `to_client` and then, unless RefusalIsWhole(), relays the upstream's stream up to a kLast or
  // its end. Any other reason means a malformed answer, and the caller uses Refuse() instead.
  // The `to_client` of a kPass is sent at once.
  virtual Opening ReadAnswer(ProtocolState& state, std::string_view input) const;
  [[nodiscard]] virtual bool RefusalIsWhole(const ProtocolState& state) const;
  // Turns away a client whose greeting was accepted: an HTTP error, a CONNACK, or `goodbye`.
  virtual void Refuse(const ProtocolState& state, CloseReason reason, const Rejection& rejection,
                      std::string& out) const;
  // Whether the client's frames may pass while the answer is awaited.
  [[nodiscard]] virtual bool TalksBeforeAnswer(const ProtocolState& state) const;
  // The greeting was a plain HTTP request. Its response comes as a refusal, and it is no session.
  [[nodiscard]] virtual bool IsRequest(const ProtocolState& state) const;
  // How much of a greeting goes to the upstream at first. The rest follows its first answer.
  [[nodiscard]] virtual size_t FirstPart(std::string_view greeting) const;
  // Sets these headers in a greeting for the upstream. An empty value only removes the client's.
  virtual void SetHeaders(const Headers& headers, std::string& greeting) const;

  // The upstream is replaced, so its stream starts again.
  virtual void ForgetUpstream(ProtocolState& state) const;
  // The greeting to keep for another upstream, which must agree to what `answer` has agreed to.
  [[nodiscard]] virtual std::string KeptGreeting(std::string_view greeting,
                                                 std::string_view answer) const;
  // That greeting as it is sent again for the session of this name.
  [[nodiscard]] virtual std::string ResumedGreeting(std::string_view kept,
                                                    std::string_view session) const;
  // What the upstream's whole kLast frame says.
  [[nodiscard]] virtual LastWord ReadLast(std::string_view frame) const;

  // Names, for the log, what an unfinished greeting or frame still lacks.
  [[nodiscard]] virtual std::string_view Awaited(bool greeting) const;

  // Whether this session's upstream has ever answered a ping. Needs `probes_upstream`.
  [[nodiscard]] virtual bool UpstreamAnswersPings(const ProtocolState& state) const;
  // A ping may go at Boundary::kFrame.
  virtual void Ping(const ProtocolState& state, Side to, std::string& out) const;
  // Answers the whole frame `ping`, unless pongs are off. Returns where the answer may go.
  virtual Boundary Pong(ProtocolState& state, Side to, std::string_view ping,
                        std::string& out) const;
  // Frames one message to the client. Returns why it cannot, or an empty view.
  virtual std::string_view Message(const ProtocolState& state, std::string_view body,
                                   std::string& out) const;
  // An operator has sent the client these frames, which may renegotiate as the upstream's do.
  virtual void ReadSent(ProtocolState& state, std::string_view frames) const;
  // Frames the message that Next() has just ended, as the type that it came in.
  virtual void Echo(const ProtocolState& state, std::string_view body, std::string& out) const;
  // Answers the client's whole message, where the gateway is the server and the client needs that.
  virtual void Acknowledge(ProtocolState& state, std::string_view message, std::string& out) const;
  // Answers the client's whole kLast frame, where the gateway is the server.
  virtual void AnswerLast(std::string_view frame, std::string& out) const;
  // The `goodbye` text with its reason filled in, if there is one.
  [[nodiscard]] std::optional<std::string> Goodbye(CloseReason reason) const;
  // Writes what a side is sent before the gateway closes it, if anything: `goodbye`, a Close or a
  // DISCONNECT. `at` is kFrame or kMessage.
  virtual void Farewell(const ProtocolState& state, Side to, Boundary at, CloseReason reason,
                        Fault fault, std::string& out) const;

  // Each returns the value that the opening exchange negotiated, or else `configured`.
  [[nodiscard]] virtual Duration HeartbeatTimeout(const ProtocolState& state,
                                                  Duration configured) const;
  [[nodiscard]] virtual Duration UpstreamInterval(const ProtocolState& state,
                                                  Duration configured) const;

 protected:
  Protocol(std::shared_ptr<const ListenerConfig> config, const Traits& traits)
      : config_(std::move(config)), traits_(traits) {}

  [[nodiscard]] const ListenerConfig& config() const { return *config_; }
  // limits.max_message applies only to a message that the gateway must assemble in memory.
  [[nodiscard]] bool AllowsMessageSize(uint64_t size) const;

 private:
  // Passes each member of the state through `member`, with its tag.
  virtual void ListMembers(ProtocolState& state, StateMembers& member) const = 0;

  std::shared_ptr<const ListenerConfig> config_;
  Traits traits_;
};

}  // namespace idlegate

// `stomp`: versions 1.0 to 1.2 in front of a broker, over TCP or WebSocket as each client chooses.
#include <charconv>

#include "server/protocol/client_name.h"
#include "server/protocol/first_frame.h"
#include "server/protocol/stomp/scanner.h"
#include "server/protocol/websocket/tunnel.h"

namespace idlegate::stomp {
namespace {

// The command and headers of a frame of the opening exchange, in which nothing is escaped.
struct Head {
  explicit Head(std::string_view input) {
    input = input.substr(0, FirstFrame::kMaxSize * 4);
    too_large = input.size() == FirstFrame::kMaxSize * 4;
    const size_t start = std::min(input.find_first_not_of("\r\n"), input.size());
    size = input.find('\0') + 1;
    text = input.substr(start, size == 0 ? std::string_view::npos : size - start);
    command = text.substr(0, text.find_first_of("\r\n"));
  }

  [[nodiscard]] bool whole() const { return size != 0; }
  [[nodiscard]] bool CouldBe(std::string_view name) const {
    return command.size() < text.size() ? command == name : name.starts_with(command);
  }

  [[nodiscard]] std::optional<std::string_view> Header(std::string_view name) const {
    for (std::string_view rest = text; rest.find('\n') != std::string_view::npos;) {
      rest.remove_prefix(rest.find('\n') + 1);
      const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
      if (line.empty()) break;
      if (line.starts_with(name) && line.substr(name.size()).starts_with(':')) {
        return line.substr(name.size() + 1);
      }
    }
    return std::nullopt;
  }

  // In tenths of a second, rounded up: how often the sender can beat, or wants to hear a beat.
  [[nodiscard]] uint16_t Beat(bool wanted) const {
    std::string_view pair = Header("heart-beat").value_or("");
    if (wanted) pair.remove_prefix(std::min(pair.find(',') + 1, pair.size()));
    pair.remove_prefix(std::min(pair.find_first_not_of(' '), pair.size()));
    uint32_t millis = 0;
    std::from_chars(pair.data(), pair.data() + pair.size(), millis);
    const uint64_t tenths = (uint64_t{millis} + 99) / 100;
    return tenths > UINT16_MAX ? 0 : static_cast<uint16_t>(tenths);
  }

  std::string_view text;
  std::string_view command;
  size_t size = 0;  // With what precedes it, and its NUL.
  bool too_large = false;
};

class Stomp {
 public:
  static constexpr std::string_view kSubprotocol = "stomp";
  static constexpr Opcode kOpcode = Opcode::kText;
  static constexpr bool kMayGoBare = true;
  static constexpr std::string_view kPing = "\n";
  static constexpr std::string_view kPong = "\n";

  struct State {
    PerSide<uint32_t> remaining;
    PerSide<uint8_t> place;  // With kHasLength.
    uint16_t beat;           // The tenths of a second between the client's heartbeats, or 0.
  };

  explicit Stomp(const ListenerConfig& config) : config_(config) {}

  Opening Greeting(State& state, std::string_view input) const {
    const Head head(input);
    if (!head.CouldBe("CONNECT") && !head.CouldBe("STOMP")) {
      return Malformed("STOMP must start with CONNECT");
    }
    if (!head.whole()) return head.too_large ? Malformed("the CONNECT is over 16 KiB") : Opening{};
    // With a body, a broker could end the frame elsewhere.
    if (head.Header("content-length").value_or("0") != "0")
      return Malformed("the CONNECT has a body");
    // Some brokers would take the last, and the hook has seen the first.
    for (const std::string_view line : {"\nlogin:", "\npasscode:"}) {
      if (head.text.find(line) != head.text.rfind(line))
        return Malformed("the CONNECT has two logins");
    }
    state.beat = head.Beat(false);
    Opening opening{.status = Opening::Status::kAccepted,
                    .size = head.size,
                    .to_upstream = std::string(input.substr(0, head.size))};
    const std::optional<std::string_view> login = head.Header("login");
    if (config_.identity.from == IdentitySource::kFirstFrame) {
      opening.identity = first_frame_.ExtractIdentity(
          {.bytes = head.text, .whole = true, .name = std::string(login.value_or(""))});
      if (!IsClientName(opening.identity.value_or(""))) opening.identity.reset();
    }
    if (!config_.auth) return opening;
    opening.frame = head.text;
    if (login) opening.fields.emplace_back("username", *login);
    if (const auto passcode = head.Header("passcode"))
      opening.fields.emplace_back("password", *passcode);
    return opening;
  }

  static Opening Answer(State& state, std::string_view input) {
    const Head head(input);
    if (!head.CouldBe("CONNECTED") && !head.CouldBe("ERROR")) {
      return Malformed("the broker did not answer with CONNECTED");
    }
    if (!head.whole())
      return head.too_large ? Malformed("the broker's answer is over 16 KiB") : Opening{};
    if (head.command == "ERROR") {
      return {.status = Opening::Status::kRefused,
              .size = head.size,
              .reason = CloseReason::kDenied,
              .cause = "the broker refused the client",
              .to_client = std::string(head.text)};
    }
    const uint16_t wanted = head.Beat(true);
    state.beat = state.beat == 0 || wanted == 0 ? 0 : std::max(state.beat, wanted);
    return {.status = Opening::Status::kAccepted};
  }

  static Piece Step(State& state, Side from, std::string_view input) {
    uint8_t& place = state.place[from];
    Scanner scanner{state.remaining[from], static_cast<uint8_t>(place % kHasLength),
                    place >= kHasLength};
    const Piece piece = scanner.Step(input);
    state.remaining[from] = scanner.remaining;
    place = scanner.place | (scanner.has_length ? kHasLength : 0);
    return piece;
  }

  static bool AtFrameStart(const State& state, Side from) {
    return state.place[from] == kBetweenFrames;
  }

  static Piece::Kind Beat(Side, std::string_view message) {
    return message == "\n" || message == "\r\n" ? Piece::Kind::kPing : Piece::Kind::kData;
  }

  static std::string Refusal(const State&, CloseReason reason, const Rejection& rejection) {
    return "ERROR\nmessage:" + std::string(rejection.Word(reason)) + "\n\n" + '\0';
  }

  static std::string Farewell(const State&, CloseReason) { return {}; }

  // The specification leaves the margin to the receiver, and brokers take twice or more.
  static Duration HeartbeatTimeout(const State& state, Duration configured) {
    return state.beat == 0 ? configured : state.beat * std::chrono::milliseconds(200);
  }

  static Duration UpstreamInterval(const State&, Duration configured) { return configured; }

  static void ListMembers(State& state, StateMembers& member) {
    state.remaining = member({20, 21}, state.remaining);
    state.place = member({22, 23}, state.place, kHasLength + kLastPlace);
    state.beat = member(24, state.beat);
    for (const Side side : kSides) {
      const int place = state.place[side] % kHasLength;
      member.Require(place <= kLastPlace && (place != kCountedBody || state.remaining[side] != 0));
    }
  }

 private:
  static constexpr uint8_t kHasLength = 0x80;

  const ListenerConfig& config_;
  FirstFrameReader first_frame_{config_};
};

}  // namespace

std::unique_ptr<const Protocol> Make(const SharedListenerConfig& config) {
  return std::make_unique<websocket::Tunnel<Stomp>>(
      config, Protocol::Traits{.greets = true, .awaits_answer = true, .forwards_heartbeats = true});
}

}  // namespace idlegate::stomp

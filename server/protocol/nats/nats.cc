// `nats`: control lines, some of which announce a counted payload.
#include <cctype>

#include "server/protocol/framed_protocol.h"

namespace idlegate::nats {
namespace {

// A takeover carries these numbers, so they are fixed.
enum class Place : uint8_t {
  kLineStart,
  kLine,         // Of an operation that has no payload.
  kNumber,       // In a line whose last argument is the size of a payload.
  kAfterNumber,  // In white space on such a line.
  kPayload,      // With its CRLF.
  kEncrypted,    // The peers have begun TLS with each other, so all is data from here on.
};

struct State {
  PerSide<uint32_t> count;  // The latest number on the line, and then the bytes to come.
  PerSide<Place> place;
};

constexpr char kTlsHandshake = 0x16;
constexpr uint32_t kMaxPayload = 1U << 30;

enum class Begins : uint8_t { kNo, kMaybe, kYes };

// Whether `input` starts with `word`, in either letter case, and then one of `after`.
Begins Compare(std::string_view input, std::string_view word, std::string_view after) {
  for (size_t at = 0; at < input.size(); ++at) {
    if (at == word.size())
      return after.find(input[at]) != std::string_view::npos ? Begins::kYes : Begins::kNo;
    if (std::toupper(static_cast<unsigned char>(input[at])) != word[at]) return Begins::kNo;
  }
  return Begins::kMaybe;
}

class Nats final : public FramedProtocol<Nats, State> {
 public:
  static constexpr bool kFinEndsMessage = false;

  explicit Nats(const SharedListenerConfig& config) : FramedProtocol(config) {}

  static Piece Step(State& state, Side from, std::string_view input) {
    Place& place = state.place[from];
    if (place == Place::kLineStart) {
      if (input[0] == kTlsHandshake) state.place.fill(Place::kEncrypted);
      if (const std::optional<Piece> piece = BeginLine(place, input)) return *piece;
    }
    if (place == Place::kEncrypted) {
      return {.kind = Piece::Kind::kData,
              .role = Piece::Role::kStray,
              .boundary = from == Side::kClient ? Boundary::kMessage : Boundary::kMidFrame,
              .size = input.size()};
    }
    uint32_t& count = state.count[from];
    size_t line = 0;
    if (place != Place::kPayload) {
      line = std::min(input.find('\n'), input.size());
      if (place != Place::kLine) ReadLastNumber(place, count, input.substr(0, line));
      if (line++ == input.size()) {
        return {.kind = Piece::Kind::kData, .boundary = Boundary::kMidFrame, .size = input.size()};
      }
      if (count >= kMaxPayload) return ErrorPiece("a payload has 1 GiB or more", Fault::kTooBig);
      if (place != Place::kLine) count += 2;
    }
    const Piece piece = TakePayload(count, input, line);
    place = count == 0 ? Place::kLineStart : Place::kPayload;
    return piece;
  }

  static bool AtFrameStart(const State& state, Side from) {
    return state.place[from] == Place::kLineStart;
  }

  // Messages are always whole frames.
  static std::string_view Frame(const State&, std::string_view, std::string&) { return {}; }

  [[nodiscard]] std::string_view Awaited(bool greeting) const override {
    return greeting ? "a whole CONNECT" : "the end of a line or a payload";
  }

 private:
  // Returns a heartbeat, or kNeedMore until the operation is known.
  static std::optional<Piece> BeginLine(Place& place, std::string_view input) {
    if (place == Place::kEncrypted) return std::nullopt;
    for (const std::string_view word : {"PING\r", "PONG\r", "PING", "PONG"}) {
      const Begins begins = Compare(input, word, "\n");
      if (begins == Begins::kMaybe) return Piece{};
      if (begins == Begins::kNo) continue;
      return Piece{.kind = word[1] == 'I' ? Piece::Kind::kPing : Piece::Kind::kPong,
                   .size = word.size() + 1};
    }
    Place next = Place::kLine;
    for (const std::string_view word : {"PUB", "MSG", "HPUB", "HMSG"}) {
      const Begins begins = Compare(input, word, " \t");
      if (begins == Begins::kMaybe) return Piece{};
      if (begins == Begins::kYes) next = Place::kNumber;
    }
    place = next;
    return std::nullopt;
  }

  static void ReadLastNumber(Place& place, uint32_t& count, std::string_view part) {
    for (const char byte : part) {
      const bool space = byte == ' ' || byte == '\t' || byte == '\r';
      if (!space) {
        const uint64_t before = place == Place::kNumber ? count : 0;
        const bool digit = byte >= '0' && byte <= '9';
        count =
            digit
                ? static_cast<uint32_t>(std::min<uint64_t>(before * 10 + (byte - '0'), kMaxPayload))
                : 0;
      }
      place = space ? Place::kAfterNumber : Place::kNumber;
    }
  }

  void ListMembers(ProtocolState& opaque, StateMembers& member) const override {
    auto& state = opaque.Edit<State>();
    state.count = member({1, 2}, state.count, kMaxPayload + 2);
    state.place = member({3, 4}, state.place, Place::kEncrypted);
    for (const Side side : kSides) {
      member.Require(state.place[side] != Place::kPayload || state.count[side] != 0);
    }
  }
};

}  // namespace

std::unique_ptr<const Protocol> Make(const SharedListenerConfig& config) {
  return std::make_unique<Nats>(config);
}

}  // namespace idlegate::nats

// `h02`: text from * to #, among which a device sends binary positions. Those have neither a length
// nor an end, and their size depends on the model.
#include <fmt/chrono.h>

#include <chrono>

#include "server/protocol/tracker/framing.h"

namespace idlegate::h02 {
namespace {

using namespace tracker;

constexpr size_t kTextStartSize = 4;     // Such as "*HQ,".
constexpr size_t kBinaryStartSize = 12;  // A marker, and the name, the time and the date in BCD.
constexpr size_t kShortestBinary = 32;
constexpr size_t kLongNameBinary = 42;
constexpr size_t kLongestHeartbeat = 96;
constexpr uint16_t kLongestFrame = 2048;

enum class Place : uint8_t { kBetween, kInText, kInBinary };

struct Stream {
  uint32_t name;  // The first bytes of it, in a binary position.
  uint16_t size;  // Of the frame so far.
  Place place;
};

using State = PerSide<Stream>;

bool MayStartText(std::string_view input) {
  const auto is_letter = [](char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; };
  return input[0] == '*' && std::ranges::all_of(input.substr(1, 2), is_letter) &&
         (input.size() < kTextStartSize || input[3] == ',');
}

// After X, the distance travelled stands in place of the name.
bool MayStartBinary(Side from, std::string_view input) {
  return from == Side::kClient && (input[0] == '$' || input[0] == 'X') &&
         IsBcd(input.substr(1, kBinaryStartSize - 1));
}

// A position may end in any byte, and must not wait for that. So only a whole start counts here.
bool StartsFrame(Side from, std::string_view input) {
  return (input.size() >= kTextStartSize && MayStartText(input)) ||
         (input.size() >= kBinaryStartSize && input[0] == '$' && MayStartBinary(from, input));
}

uint32_t NameStart(std::string_view position) {
  return static_cast<uint32_t>(ReadBigEndian(position.substr(1, 4)));
}

// A position's own bytes can look like the start of another, but not of one with the same name.
bool Interrupts(const Stream& stream, Side from, std::string_view rest) {
  if (stream.size == 0 || !StartsFrame(from, rest)) return false;
  return stream.place == Place::kInText || rest[0] == '*' || NameStart(rest) == stream.name ||
         (stream.name == 0 && stream.size == kShortestBinary);
}

// A position that has its fixed fields ends where the next frame starts, or else with the read.
Piece Continue(Stream& stream, Side from, std::string_view input) {
  const bool text = stream.place == Place::kInText;
  size_t at = 0;
  bool ends = false;
  while (at < input.size() && !ends) {
    ends = Interrupts(stream, from, input.substr(at));
    if (ends) break;
    const char byte = input[at++];
    ends = ++stream.size == kLongestFrame || (text && byte == '#');
  }
  if (!ends && (text || stream.size < kShortestBinary)) return Unfinished(input);
  stream = {};
  return Ending(input.substr(0, at));
}

// The start of a text frame: *HQ,NAME,TYPE
struct Head {
  explicit Head(std::string_view frame) {
    const size_t comma = frame.find(',', kTextStartSize);
    if (comma == kNotFound || !MayStartText(frame)) return;
    address = frame.substr(0, comma + 1);
    name = frame.substr(kTextStartSize, comma - kTextStartSize);
    type = frame.substr(comma + 1, frame.find_first_of(",#", comma + 1) - comma - 1);
  }

  std::string_view address;  // All before the type.
  std::string_view name;
  std::string_view type;
};

// No other frame can hide in it, since its readings hold no marker.
bool MayBeHeartbeat(std::string_view text) {
  if (text.size() > kLongestHeartbeat || text.find_first_of("*$", 1) != kNotFound) return false;
  const Head head(text);
  if (head.address.empty()) return IsDigits(text.substr(kTextStartSize));
  const bool type_is_whole = head.address.size() + head.type.size() < text.size();
  return IsDigits(head.name) &&
         (type_is_whole ? head.type == "HTBT" : MayStartWith(head.type, "HTBT"));
}

// Whether the time, the date, the latitude and the speed make sense after a name of this size.
bool HasLayout(std::string_view position, size_t name_size) {
  constexpr std::array<uint8_t, 5> kLargest{0x23, 0x59, 0x59, 0x31, 0x12};
  const std::string_view fields = position.substr(1 + name_size);
  return std::ranges::equal(fields.substr(0, kLargest.size()), kLargest,
                            [](uint8_t value, uint8_t largest) { return value <= largest; }) &&
         IsBcd(fields.substr(0, 10)) && IsBcd(fields.substr(16, 3));
}

// It has 10 digits, or an IMEI's 15. The size cannot be trusted to say which, as TCP may cut it.
std::string NameInPosition(std::string_view position) {
  if (position.size() < kShortestBinary) return {};
  const bool is_short = HasLayout(position, 5);
  const bool is_long = HasLayout(position, 8);
  if (is_short && !is_long) return ToHex(position.substr(1, 5));
  if (!is_long || (is_short && position.size() != kLongNameBinary)) return {};
  return ToHex(position.substr(1, 8)).substr(0, 15);
}

class H02 final : public FramedProtocol<H02, State>, public tracker::Framer {
 public:
  explicit H02(const SharedListenerConfig& config)
      : FramedProtocol(config, TraitsOf(*config, false)) {}

  static Piece Step(State& state, Side from, std::string_view input) {
    Stream& stream = state[from];
    if (stream.place != Place::kBetween) return Continue(stream, from, input);
    if (MayStartBinary(from, input)) {
      if (input.size() < kBinaryStartSize) return {};
      stream = {.name = input[0] == '$' ? NameStart(input) : 0, .place = Place::kInBinary};
      return Continue(stream, from, input);
    }
    if (!MayStartText(input)) {
      return StrayBefore(input, [from](std::string_view rest) { return StartsFrame(from, rest); });
    }
    if (input.size() < kTextStartSize) return {};
    stream.place = Place::kInText;
    const Piece piece = Continue(stream, from, input);
    if (!MayBeHeartbeat(piece.payload)) return piece;
    if (piece.payload.ends_with('#')) return Heartbeat(from, piece.size);
    if (piece.boundary == Boundary::kMessage) return piece;
    stream = {};
    return {};
  }

  static void Describe(FirstFrame& frame) {
    const std::string_view name = Head(frame.bytes).name;
    frame.name = frame.bytes.starts_with('$') ? NameInPosition(frame.bytes)
                                              : std::string(IsDigits(name) ? name : "");
    frame.is_report = true;
  }

  [[nodiscard]] std::string_view Awaited(bool) const override {
    return "the # that ends a message, or the rest of a position";
  }

  void ForgetUpstream(ProtocolState& state) const override {
    state.Edit<State>()[Side::kUpstream] = {};
  }

  Boundary Pong(ProtocolState& state, Side, std::string_view ping,
                std::string& out) const override {
    Acknowledge(state, ping, out);
    return Boundary::kMessage;
  }

  void Acknowledge(ProtocolState&, std::string_view frame, std::string& out) const override {
    if (!frame.ends_with('#')) return;
    const Head head(frame);
    if (head.type == "HTBT" || head.type == "V0") {
      out.append(head.address).append(head.type).append("#");
    } else if (head.type == "V1" || head.type == "NBR") {
      const auto now = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
      out += fmt::format("{}V4,{},{:%Y%m%d%H%M%S}#", head.address, head.type, fmt::gmtime(now));
    }
  }

 private:
  void ListMembers(ProtocolState& opaque, StateMembers& member) const override {
    for (const Side side : kSides) {
      Stream& stream = opaque.Edit<State>()[side];
      const bool client = side == Side::kClient;
      stream.name = member(client ? 1 : 2, stream.name);
      stream.size = member(client ? 3 : 4, stream.size, uint16_t{kLongestFrame - 1});
      stream.place = member(client ? 5 : 6, stream.place, Place::kInBinary);
      member.Require((stream.place == Place::kBetween) == (stream.size == 0));
    }
  }
};

}  // namespace

std::unique_ptr<const Protocol> Make(const SharedListenerConfig& config) {
  return std::make_unique<H02>(config);
}

}  // namespace idlegate::h02

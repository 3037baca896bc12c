// `jt808`: JT/T 808 terminals, whose frames stand between two flags.
#include "server/protocol/jt808/packet.h"
#include "server/protocol/tracker/framing.h"

namespace idlegate::jt808 {
namespace {

using namespace std::string_view_literals;
using namespace tracker;

constexpr uint16_t kHeartbeat = 0x0002;
constexpr uint16_t kRegistration = 0x0100;
constexpr uint16_t kAuthentication = 0x0102;
constexpr uint16_t kGeneralResponse = 0x8001;
constexpr uint16_t kRegistrationResponse = 0x8100;
// A terminal's replies to commands, which are not answered in turn.
constexpr std::array<uint16_t, 8> kReplies{0x0001, 0x0104, 0x0107, 0x0201,
                                           0x0500, 0x0700, 0x0802, 0x0805};

// The standard allows a body of 1 KiB. Far past that, the closing flag is taken to be lost.
constexpr uint16_t kLongestContent = 16 << 10;

enum class Place : uint8_t {
  kBetween,
  kInFrame,
  kAfterEscape,
  // The last frame was not sound. If it was cut short, its last flag has opened the next one.
  kAfterDamage,
};

struct Stream {
  uint16_t size;  // Of the frame's content so far.
  uint8_t checksum;
  Place place;
};

struct State {
  PerSide<Stream> streams;
  uint16_t serial;  // Of the gateway's last frame.
};

// Takes `input` from `at` on, as far as the frame goes.
Piece Continue(Stream& stream, std::string_view input, size_t at) {
  for (; at < input.size(); ++at) {
    const char byte = input[at];
    if (byte == kFlag || stream.size == kLongestContent) {
      const bool sound = byte == kFlag && stream.checksum == 0 && stream.size >= kShortestContent;
      stream = {.place = sound ? Place::kBetween : Place::kAfterDamage};
      return Ending(input.substr(0, at + 1));
    }
    if (stream.place == Place::kAfterEscape && (byte == 1 || byte == 2)) {
      if (byte == 2) stream.checksum ^= kEscape ^ kFlag;
    } else {
      stream.checksum ^= ByteAt(input, at);
      ++stream.size;
    }
    stream.place = byte == kEscape ? Place::kAfterEscape : Place::kInFrame;
  }
  return Unfinished(input);
}

// These are the frames that must be seen whole.
bool MayBeHeartbeatOrLogin(Side from, std::string_view input) {
  if (from == Side::kUpstream) return MayStartWith(input, "~\x80\x01");
  return MayStartWith(input, "~\x00\x02"sv) || MayStartWith(input, "~\x01\x02");
}

Piece Classify(Side from, const Packet& packet, std::string_view frame) {
  if (packet.id() == kAuthentication) return Ending(frame, Piece::Role::kLogin);
  const std::string_view body = packet.body();
  // The serial number is followed by the message that is answered, and 0 for success.
  if (from == Side::kUpstream && body.size() >= 5 && body.substr(2, 3) == "\x01\x02\x00"sv) {
    return Ending(frame, Piece::Role::kLogin);
  }
  const bool beat =
      from == Side::kClient || (body.size() >= 4 && ReadBigEndian(body.substr(2, 2)) == kHeartbeat);
  return beat ? Heartbeat(from, frame.size()) : Ending(frame);
}

// With their leading zeros, as servers write them.
std::string Digits(const Packet& packet) {
  return IsBcd(packet.phone()) ? ToHex(packet.phone()) : "";
}

class Jt808 final : public FramedProtocol<Jt808, State>, public tracker::Framer {
 public:
  explicit Jt808(const SharedListenerConfig& config)
      : FramedProtocol(config, TraitsOf(*config, true)) {}

  static Piece Step(State& state, Side from, std::string_view input) {
    Stream& stream = state.streams[from];
    if (stream.place == Place::kAfterDamage) {
      stream.place = "~\r\n"sv.find(input[0]) != kNotFound ? Place::kBetween : Place::kInFrame;
    }
    if (stream.place != Place::kBetween) return Continue(stream, input, 0);
    if (input[0] != kFlag || input.starts_with("~~")) {
      // A server's plain text must not wait because it ends in a tilde.
      return StrayBefore(input, [from](std::string_view rest) {
        return rest[0] == kFlag && (from == Side::kClient || rest.size() > 1);
      });
    }
    if (MayBeHeartbeatOrLogin(from, input)) {
      const size_t last = input.substr(0, HeartbeatConfig::kMaxFrame).find(kFlag, 1);
      if (last == kNotFound && input.size() < HeartbeatConfig::kMaxFrame) return {};
      const std::string_view frame = input.substr(0, last == kNotFound ? 0 : last + 1);
      if (const auto packet = Packet::Read(frame)) return Classify(from, *packet, frame);
    }
    stream.place = Place::kInFrame;
    return Continue(stream, input, 1);
  }

  static void Describe(FirstFrame& frame) {
    const std::optional<Packet> packet = Packet::Read(frame.bytes);
    frame.name = packet ? Digits(*packet) : "";
    frame.is_report = packet && packet->id() != kRegistration && packet->id() != kAuthentication;
  }

  [[nodiscard]] std::string_view Awaited(bool) const override { return "the 7E that ends a frame"; }

  void ForgetUpstream(ProtocolState& state) const override {
    state.Edit<State>().streams[Side::kUpstream] = {};
  }

  Boundary Pong(ProtocolState& state, Side, std::string_view ping,
                std::string& out) const override {
    Acknowledge(state, ping, out);
    return Boundary::kMessage;
  }

  void Acknowledge(ProtocolState& state, std::string_view frame, std::string& out) const override {
    const std::optional<Packet> packet = Packet::Read(frame);
    if (!packet || std::ranges::count(kReplies, packet->id()) != 0) return;
    const bool registers = packet->id() == kRegistration;
    std::string body(packet->serial());
    if (!registers) AppendBigEndian(packet->id(), 2, body);
    body += '\0';
    // The terminal authenticates with this code, which the gateway does not check.
    if (registers) body += ToHex(packet->phone());
    packet->Reply(registers ? kRegistrationResponse : kGeneralResponse,
                  ++state.Edit<State>().serial, body, out);
  }

 private:
  void ListMembers(ProtocolState& opaque, StateMembers& member) const override {
    auto& state = opaque.Edit<State>();
    for (const Side side : kSides) {
      Stream& stream = state.streams[side];
      const bool client = side == Side::kClient;
      stream.size = member(client ? 1 : 2, stream.size, kLongestContent);
      stream.checksum = member(client ? 3 : 4, stream.checksum);
      stream.place = member(client ? 5 : 6, stream.place, Place::kAfterDamage);
    }
    state.serial = member(7, state.serial);
  }
};

}  // namespace

std::unique_ptr<const Protocol> Make(const SharedListenerConfig& config) {
  return std::make_unique<Jt808>(config);
}

}  // namespace idlegate::jt808

// `teltonika`: a greeting with the IMEI, and then packets that state their length. The server
// answers with bare numbers, among which it sends commands in packets.
#include "server/protocol/tracker/crc16.h"
#include "server/protocol/tracker/framing.h"

namespace idlegate::teltonika {
namespace {

using namespace std::string_view_literals;
using namespace tracker;
using Ibm = Crc16<0xA001>;

constexpr uint8_t kKeepAlive = 0xFF;
constexpr size_t kWord = 4;  // The size of the preamble, a length, a CRC and a count.
constexpr size_t kHeaderSize = 2 * kWord;
// Devices send up to 1,280 bytes. The bound limits how much a wrong length can swallow.
constexpr uint16_t kLongestData = 16 << 10;

bool HoldsRecords(uint8_t codec) {
  return codec == 7 || codec == 8 || codec == 0x8E || codec == 16;
}
bool IsCodec(uint8_t codec) { return HoldsRecords(codec) || (codec >= 12 && codec <= 15); }
bool IsDataSize(uint64_t size) { return size >= 3 && size <= kLongestData; }

// Records are full of zeros, so only the codec makes a header certain.
bool MayStartPacket(std::string_view input) {
  return MayStartWith(input, "\0\0\0\0\0\0"sv) &&
         (input.size() < kHeaderSize || IsDataSize(ReadBigEndian(input.substr(kWord, kWord)))) &&
         (input.size() <= kHeaderSize || IsCodec(ByteAt(input, kHeaderSize)));
}

bool MayStartGreeting(std::string_view input) {
  if (input[0] != 0 || input.size() == 1) return input[0] == 0;
  const size_t size = ByteAt(input, 1);
  return size >= 8 && size <= 32 && IsDigits(input.substr(2, size));
}

bool IsGreeting(std::string_view frame) {
  return frame.size() > 2 && MayStartGreeting(frame) && frame.size() == ByteAt(frame, 1) + 2U;
}

// What the server's last bytes were.
enum class Place : uint8_t {
  kBetween,
  kAfterZeros,   // A count of zero, or a command's preamble.
  kAfterLength,  // Another count after those, or the command's length.
  kInCommand,
};

struct State {
  PerSide<uint16_t> left;  // Of a packet, with its CRC.
  uint16_t crc;            // Of the device's packet so far.
  bool adrift;             // No sound packet has come since bytes that could not be made out.
  bool greeted;
  bool server_spoke;
  uint8_t packets_wait;  // For their counts.
  Place place;
};

Piece ContinuePacket(State& state, std::string_view input, size_t at) {
  uint16_t& left = state.left[Side::kClient];
  for (; at < input.size() && left != 0; ++at, --left) {
    const uint8_t byte = ByteAt(input, at);
    // The right CRC cancels the one that was worked out.
    state.crc = left > kWord ? Ibm::Add(state.crc, byte)
                             : static_cast<uint16_t>(state.crc ^ byte << 8 * ((left - 1) % 2));
  }
  if (left != 0) return Unfinished(input);
  state.adrift = std::exchange(state.crc, 0) != 0;
  return Ending(input.substr(0, at));
}

// A count of zero cannot be held until the bytes after it tell it from a preamble, since the device
// waits for it. So it passes, and ends a frame if it comes last and a packet awaits its count.
Piece ReadNumber(State& state, std::string_view input) {
  const uint64_t number = ReadBigEndian(input.substr(0, kWord));
  const bool may_be_length = state.place == Place::kAfterZeros && IsDataSize(number);
  state.place = number == 0     ? Place::kAfterZeros
                : may_be_length ? Place::kAfterLength
                                : Place::kBetween;
  state.left[Side::kUpstream] = may_be_length ? static_cast<uint16_t>(number + kWord) : 0;
  if (state.place != Place::kBetween && (input.size() > kWord || state.packets_wait == 0)) {
    return Unfinished(input.substr(0, kWord));
  }
  if (state.packets_wait != 0) --state.packets_wait;
  return Ending(input.substr(0, kWord));
}

Piece FromServer(State& state, std::string_view input) {
  if (state.place == Place::kAfterLength) {
    state.place = IsCodec(ByteAt(input, 0)) ? Place::kInCommand : Place::kBetween;
  }
  if (state.place == Place::kInCommand) {
    const Piece piece = TakePayload(state.left[Side::kUpstream], input, 0);
    if (piece.boundary == Boundary::kMessage) state.place = Place::kBetween;
    return piece;
  }
  // The greeting is answered with 01, or refused with a 00 that looks like the start of a number.
  const bool answers_greeting = !std::exchange(state.server_spoke, true) && state.greeted;
  const bool verdict = input[0] == 1 || (answers_greeting && input == "\0"sv);
  if (!verdict && MayStartWith(input, "\0\0"sv)) {
    return input.size() < kWord ? Piece{} : ReadNumber(state, input);
  }
  state.place = Place::kBetween;
  if (verdict)
    return Ending(input.substr(0, 1), input[0] == 1 ? Piece::Role::kLogin : Piece::Role::kFrame);
  return StrayBefore(input, [](std::string_view rest) {
    return rest.size() >= kWord && rest.starts_with("\0\0"sv);
  });
}

class Teltonika final : public FramedProtocol<Teltonika, State>, public tracker::Framer {
 public:
  explicit Teltonika(const SharedListenerConfig& config)
      : FramedProtocol(config, TraitsOf(*config, true)) {}

  Piece Step(State& state, Side from, std::string_view input) const {
    if (from == Side::kUpstream) return FromServer(state, input);
    if (state.left[from] != 0) return ContinuePacket(state, input, 0);
    if (ByteAt(input, 0) == kKeepAlive) {
      if (!state.adrift)
        return {.kind = Piece::Kind::kPing, .role = Piece::Role::kFiller, .size = 1};
      // It may be a byte of a packet whose start was missed, so it must not be removed.
      if (config().relayed()) return Ending(input.substr(0, 1), Piece::Role::kFiller);
    }
    if (MayStartPacket(input)) {
      if (input.size() <= kHeaderSize) return {};
      state.left[from] = static_cast<uint16_t>(ReadBigEndian(input.substr(kWord, kWord)) + kWord);
      if (HoldsRecords(ByteAt(input, kHeaderSize)) && state.packets_wait != UINT8_MAX)
        ++state.packets_wait;
      return ContinuePacket(state, input, kHeaderSize);
    }
    if (MayStartGreeting(input)) {
      const std::string_view greeting = input.substr(0, ByteAt(input, 1) + 2U);
      if (!IsGreeting(greeting)) return {};
      state.greeted = true;
      state.adrift = false;
      return Ending(greeting, Piece::Role::kLogin);
    }
    const Piece stray = StrayBefore(input, [](std::string_view rest) {
      return MayStartPacket(rest) || MayStartGreeting(rest);
    });
    state.adrift = state.adrift || stray.role == Piece::Role::kStray;
    return stray;
  }

  static void Describe(FirstFrame& frame) {
    frame.is_report = !IsGreeting(frame.bytes);
    frame.name = frame.is_report ? "" : frame.bytes.substr(2);
  }

  [[nodiscard]] std::string_view Awaited(bool greeting) const override {
    return greeting ? "the greeting with the IMEI" : "as many bytes as a packet announced";
  }

  void ForgetUpstream(ProtocolState& opaque) const override {
    auto& state = opaque.Edit<State>();
    state.left[Side::kUpstream] = 0;
    state.place = Place::kBetween;
    state.server_spoke = false;
  }

  void Acknowledge(ProtocolState&, std::string_view frame, std::string& out) const override {
    if (IsGreeting(frame)) out += '\1';
    if (frame.size() < kHeaderSize + 2 + kWord || !MayStartPacket(frame)) return;
    const std::string_view data = frame.substr(kHeaderSize, frame.size() - kHeaderSize - kWord);
    if (!HoldsRecords(ByteAt(data, 0))) return;
    // Any other count than its own makes the device send the records again.
    const bool sound = Ibm::Add(0, data) == ReadBigEndian(frame.substr(frame.size() - kWord));
    AppendBigEndian(sound ? ByteAt(data, 1) : 0, kWord, out);
  }

 private:
  void ListMembers(ProtocolState& opaque, StateMembers& member) const override {
    auto& state = opaque.Edit<State>();
    state.left = member({1, 2}, state.left, uint16_t{kLongestData + kWord});
    state.crc = member(3, state.crc);
    state.adrift = member(4, state.adrift);
    state.greeted = member(5, state.greeted);
    state.server_spoke = member(6, state.server_spoke);
    state.packets_wait = member(7, state.packets_wait);
    state.place = member(8, state.place, Place::kInCommand);
    member.Require(state.place < Place::kAfterLength || state.left[Side::kUpstream] != 0);
  }
};

}  // namespace

std::unique_ptr<const Protocol> Make(const SharedListenerConfig& config) {
  return std::make_unique<Teltonika>(config);
}

}  // namespace idlegate::teltonika

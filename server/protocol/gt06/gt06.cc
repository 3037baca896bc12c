// `gt06`: Concox GT06 trackers and their many copies. A frame states its length, often wrongly, and
// ends in CRLF, which its body may also hold.
#include "server/protocol/tracker/crc16.h"
#include "server/protocol/tracker/framing.h"

namespace idlegate::gt06 {
namespace {

using namespace tracker;
using X25 = Crc16<0x8408>;

constexpr uint8_t kLogin = 0x01;
constexpr uint8_t kStatus = 0x13;
constexpr uint8_t kHeartbeat = 0x23;
// With these, the alarms. A device repeats each until it is answered.
constexpr std::array<uint8_t, 9> kAnswered{kLogin, kStatus, kHeartbeat, 0x16, 0x19,
                                           0x26,   0x27,    0xA4,       0xA5};

constexpr std::string_view kShortStart = "xx";  // 78 78, before a length of one byte.
constexpr std::string_view kLongStart = "yy";   // 79 79, before one of two.
constexpr std::string_view kEnd = "\r\n";
constexpr size_t kHeaderSize = 4;
constexpr uint8_t kShortestFrame = 6;
constexpr size_t kLongestHeartbeat = 24;
constexpr size_t kLongestLogin = 64;
// Some copies send no serial and no CRC. Their login has the IMEI and one byte more.
constexpr size_t kBareLoginSize = 15;
// How far past its stated end a frame's CRLF is looked for.
constexpr uint32_t kOverrun = 1024;

struct Stream {
  uint32_t left;  // To the stated end, plus kOverrun. It is 0 between frames.
  uint32_t tail;  // The last four bytes.
  uint16_t crc;   // Of what lies between the start and `tail`.
  uint8_t taken;  // Counts only up to kShortestFrame.
};

using State = PerSide<Stream>;

bool MayStartFrame(std::string_view input) {
  return MayStartWith(input, kShortStart) || MayStartWith(input, kLongStart);
}

bool IsLong(std::string_view frame) { return frame.starts_with(kLongStart); }

uint32_t StatedSize(std::string_view frame) {
  return IsLong(frame) ? static_cast<uint32_t>(ReadBigEndian(frame.substr(2, 2))) + 6
                       : ByteAt(frame, 2) + 5U;
}

uint16_t Checksum(std::string_view bytes) { return X25::Add(0xFFFF, bytes) ^ 0xFFFF; }

bool IsSound(std::string_view frame) {
  const size_t size = frame.size();
  return size >= 10 && MayStartFrame(frame) && frame.ends_with(kEnd) &&
         Checksum(frame.substr(2, size - 6)) == ReadBigEndian(frame.substr(size - 4, 2));
}

bool IsBareLogin(std::string_view frame) {
  return frame.size() == kBareLoginSize && frame.starts_with("xx\x0D\x01") && frame.ends_with(kEnd);
}

bool AfterCrLf(const Stream& stream) {
  return stream.taken == kShortestFrame && (stream.tail & 0xFFFF) == 0x0D0A;
}

// Before the stated end, a CRLF ends the frame if the right CRC precedes it, or if it lies where
// the CRC should and is not that.
bool CrLfEndsFrame(const Stream& stream) {
  if (stream.left <= kOverrun + 1 || (stream.crc ^ 0xFFFF) == stream.tail >> 16) return true;
  const uint16_t crc = X25::Add(X25::Add(stream.crc, static_cast<uint8_t>(stream.tail >> 24)),
                                static_cast<uint8_t>(stream.tail >> 16));
  if (stream.left == kOverrun + 2) return (crc ^ 0xFFFF) != 0x0D0A;
  return stream.left == kOverrun + 3 && (X25::Add(crc, uint8_t{'\r'}) ^ 0xFFFF) >> 8 != '\n';
}

// Any other CRLF ends the frame only if another frame follows it.
Piece Continue(Stream& stream, std::string_view input) {
  for (size_t at = 0; at < input.size(); ++at) {
    if (AfterCrLf(stream) && MayStartFrame(input.substr(at))) {
      if (at + 1 == input.size()) return at == 0 ? Piece{} : Unfinished(input.substr(0, at));
      stream = {};
      return Ending(input.substr(0, at));
    }
    if (stream.taken < kShortestFrame) {
      ++stream.taken;
    } else {
      stream.crc = X25::Add(stream.crc, static_cast<uint8_t>(stream.tail >> 24));
    }
    stream.tail = stream.tail << 8 | ByteAt(input, at);
    if (--stream.left == 0 || (AfterCrLf(stream) && CrLfEndsFrame(stream))) {
      stream = {};
      return Ending(input.substr(0, at + 1));
    }
  }
  return Unfinished(input);
}

// What ends in CRLF may be a whole frame whose sender waits for the answer. The one exception is a
// frame of the specified length, cut after a serial of 0D 0A.
bool MayWaitForMore(std::string_view start) {
  constexpr std::array<std::string_view, 6> kSpecified{"\x0D\x01", "\x11\x01", "\x0A\x13",
                                                       "\x0B\x23", "\x05\x13", "\x05\x23"};
  return !start.ends_with(kEnd) || start.size() < kShortestFrame ||
         (start.size() + 4 == StatedSize(start) &&
          std::ranges::count(kSpecified, start.substr(2, 2)) != 0);
}

class Gt06 final : public FramedProtocol<Gt06, State>, public tracker::Framer {
 public:
  explicit Gt06(const SharedListenerConfig& config)
      : FramedProtocol(config, TraitsOf(*config, true)) {}

  Piece Step(State& state, Side from, std::string_view input) const {
    Stream& stream = state[from];
    if (stream.left != 0) return Continue(stream, input);
    if (!MayStartFrame(input)) {
      // A server's plain text must not wait because it ends in x or y.
      return StrayBefore(input, [from](std::string_view rest) {
        return MayStartFrame(rest) && (from == Side::kClient || rest.size() >= kHeaderSize);
      });
    }
    if (input.size() < kHeaderSize) return {};
    stream = {.left = StatedSize(input) + kOverrun, .crc = 0xFFFF};
    const Piece piece = Continue(stream, input);

    const uint8_t type = IsLong(input) ? 0 : ByteAt(input, 3);
    const bool logs_in = type == kLogin;
    const bool beats = type == kStatus || type == kHeartbeat;
    if (piece.size > (logs_in ? kLongestLogin : beats ? kLongestHeartbeat : 0)) return piece;
    if (piece.boundary == Boundary::kMidFrame) {
      if (!MayWaitForMore(piece.payload)) return piece;
      stream = {};
      return {};
    }
    if (logs_in) return Ending(piece.payload, Piece::Role::kLogin);
    if (IsSound(piece.payload)) return Heartbeat(from, piece.size);
    // Only the backend can know what this model expects in return.
    return config().relayed() ? Ending(piece.payload, Piece::Role::kFiller) : piece;
  }

  static void Describe(FirstFrame& frame) {
    const std::string_view bytes = frame.bytes;
    const bool logs_in = IsBareLogin(bytes) || (bytes.size() >= 18 && IsSound(bytes) &&
                                                !IsLong(bytes) && ByteAt(bytes, 3) == kLogin);
    frame.name = logs_in ? FromBcd(bytes.substr(kHeaderSize, 8)).value_or("") : "";
    frame.is_report = !logs_in;
  }

  [[nodiscard]] std::string_view Awaited(bool) const override {
    return "the 0D 0A that ends a frame";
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
    if (IsBareLogin(frame)) out += "xx\x01\x01\r\n";
    if (!IsSound(frame) || IsLong(frame) || std::ranges::count(kAnswered, ByteAt(frame, 3)) == 0)
      return;
    const std::string content{5, frame[3], frame[frame.size() - 6], frame[frame.size() - 5]};
    out.append(kShortStart).append(content);
    AppendBigEndian(Checksum(content), 2, out);
    out += kEnd;
  }

 private:
  void ListMembers(ProtocolState& opaque, StateMembers& member) const override {
    for (const Side side : kSides) {
      Stream& stream = opaque.Edit<State>()[side];
      const bool client = side == Side::kClient;
      stream.left = member(client ? 1 : 2, stream.left, UINT16_MAX + 6 + kOverrun);
      stream.tail = member(client ? 3 : 4, stream.tail);
      stream.crc = member(client ? 5 : 6, stream.crc);
      stream.taken = member(client ? 7 : 8, stream.taken, kShortestFrame);
    }
  }
};

}  // namespace

std::unique_ptr<const Protocol> Make(const SharedListenerConfig& config) {
  return std::make_unique<Gt06>(config);
}

}  // namespace idlegate::gt06

// `length`: frames that state their size in a header.
#include "server/net/bytes.h"
#include "server/protocol/framed_protocol.h"
#include "server/protocol/length/varint.h"

namespace idlegate::length {
namespace {

constexpr std::string_view kImpossibleSize = "the length field gives an impossible frame size";

struct State {
  PerSide<uint64_t> remaining;  // Bytes to come of the current frame.
};

struct Header {
  size_t size = 0;               // 0 until it is whole.
  std::optional<uint64_t> body;  // Unset if that would be negative or overflow.
};

class Length final : public FramedProtocol<Length, State> {
 public:
  static constexpr bool kFinEndsMessage = false;

  explicit Length(const SharedListenerConfig& config)
      : FramedProtocol(config), field_(config->length) {}

  Piece Step(State& state, Side from, std::string_view input) const {
    uint64_t& remaining = state.remaining[from];
    if (remaining > 0) return TakePayload(remaining, input, 0);
    const bool passes_strays = config().passes_stray_bytes;
    if (!field_.magic.empty()) {
      if (const auto stray = SeekFrame({&field_.magic, 1}, input, passes_strays)) return *stray;
    }
    const auto [header, body] = ReadHeader(input);
    if (header == 0) return {};
    if (!body) return passes_strays ? StrayPiece(input, 1) : ErrorPiece(kImpossibleSize);
    if (const uint64_t size = header + *body; size <= HeartbeatConfig::kMaxFrame) {
      if (input.size() < size) {
        if (heartbeats().CouldBegin(from, input)) return {};
      } else if (Piece beat = heartbeats().Classify(from, input.substr(0, size));
                 beat.kind != Piece::Kind::kData) {
        beat.size = size;
        return beat;
      }
    }
    if (!config().relayed() && !AllowsMessageSize(*body))
      return ErrorPiece(kOverMaxMessage, Fault::kTooBig);
    remaining = *body;
    return TakePayload(remaining, input, header);
  }

  static bool AtFrameStart(const State& state, Side from) { return state.remaining[from] == 0; }

  void Describe(FirstFrame& frame) const { frame.header_size = ReadHeader(frame.bytes).size; }

  std::string_view Frame(const State&, std::string_view body, std::string& out) const {
    const std::optional<std::string> field = FieldFor(body.size());
    if (!field) return "the length field cannot state the size of the message";
    // The bytes before the length field are usually constant, so they are copied from the ping.
    std::string lead;
    if (config().heartbeat.ping && !IsRegex(config().heartbeat.match))
      heartbeats().AppendPing(lead);
    lead.resize(field_.offset);
    lead.replace(0, field_.magic.size(), field_.magic);
    out.append(lead).append(*field).append(body);
    return {};
  }

  [[nodiscard]] std::string_view Awaited(bool) const override {
    return "as many bytes as a length field announced";
  }

  void ForgetUpstream(ProtocolState& state) const override {
    state.Edit<State>().remaining[Side::kUpstream] = 0;
  }

  void Ping(const ProtocolState&, Side, std::string& out) const override {
    const size_t start = out.size();
    heartbeats().AppendPing(out);
    CorrectField(start, out);
  }

  Boundary Pong(ProtocolState&, Side to, std::string_view ping, std::string& out) const override {
    const size_t start = out.size();
    if (heartbeats().AppendPong(to, ping, out)) CorrectField(start, out);
    return Boundary::kMessage;
  }

 private:
  void ListMembers(ProtocolState& opaque, StateMembers& member) const override {
    auto& state = opaque.Edit<State>();
    state.remaining = member({1, 2}, state.remaining, INT64_MAX);
  }

  [[nodiscard]] bool varint() const { return field_.size == LengthConfig::kVarint; }

  [[nodiscard]] Header ReadHeader(std::string_view frame) const {
    uint64_t value = 0;
    size_t end = field_.offset + field_.size;
    if (varint()) {
      const Varint field = ReadVarint(frame.substr(std::min(field_.offset, frame.size())));
      if (field.size == 0) return {};
      value = field.value;
      end = field_.offset + field.size;
    } else {
      if (frame.size() < end) return {};
      value = ReadBigEndian({frame.data() + field_.offset, field_.size});
      if (!field_.big_endian) value = __builtin_bswap64(value) >> (64 - 8 * field_.size);
    }
    int64_t size = 0;
    if (value == UINT64_MAX || __builtin_add_overflow(value, field_.adjust, &size) || size < 0)
      return {end};
    return {end, size};
  }

  [[nodiscard]] std::optional<std::string> FieldFor(size_t body_size) const {
    uint64_t value = 0;
    if (__builtin_sub_overflow(body_size, field_.adjust, &value)) return std::nullopt;
    if (varint()) return WriteVarint(value);
    if (value > UINT64_MAX >> (64 - 8 * field_.size)) return std::nullopt;
    std::string field;
    AppendBigEndian(value, field_.size, field);
    if (!field_.big_endian) std::ranges::reverse(field);
    return field;
  }

  // A wildcard or a copied part may have left the heartbeat at `start` with the wrong length.
  void CorrectField(size_t start, std::string& out) const {
    const size_t header = ReadHeader(std::string_view(out).substr(start)).size;
    if (header == 0) return;
    if (const auto field = FieldFor(out.size() - start - header)) {
      out.replace(start + field_.offset, header - field_.offset, *field);
    }
  }

  LengthConfig field_;
};

}  // namespace

std::unique_ptr<const Protocol> Make(const SharedListenerConfig& config) {
  return std::make_unique<Length>(config);
}

}  // namespace idlegate::length

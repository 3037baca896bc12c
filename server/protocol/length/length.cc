// `length`: frames that state their size in a header.
#include "server/net/bytes.h"
#include "server/protocol/framed_protocol.h"

namespace idlegate::length {
namespace {

constexpr std::string_view kImpossibleSize = "the length field gives an impossible frame size";

struct State {
  PerSide<uint64_t> remaining;  // Bytes to come of the current frame.
};

class Length final : public FramedProtocol<Length, State> {
 public:
  static constexpr bool kFinEndsMessage = false;

  explicit Length(const SharedListenerConfig& config)
      : FramedProtocol(config), field_(config->length), header_size_(field_.offset + field_.size) {}

  Piece Step(State& state, Side from, std::string_view input) const {
    uint64_t& remaining = state.remaining[from];
    if (remaining > 0) return TakePayload(remaining, input, 0);
    if (input.size() < header_size_) return {};
    const std::optional<uint64_t> body = ReadBodySize(input);
    if (!body) return ErrorPiece(kImpossibleSize);
    if (const uint64_t size = header_size_ + *body; size <= HeartbeatConfig::kMaxFrame) {
      if (input.size() < size) {
        if (heartbeats().CouldBegin(input)) return {};
      } else if (const auto kind = heartbeats().Classify(input.substr(0, size));
                 kind != Piece::Kind::kData) {
        return {.kind = kind, .size = size};
      }
    }
    if (!config().relayed() && !AllowsMessageSize(*body))
      return ErrorPiece(kOverMaxMessage, Fault::kTooBig);
    remaining = *body;
    return TakePayload(remaining, input, header_size_);
  }

  std::string_view Frame(const State&, std::string_view body, std::string& out) const {
    const std::optional<std::string> field = FieldFor(body.size());
    if (!field) return "the length field cannot state the size of the message";
    // The bytes before the length field are usually constant, so they are copied from the ping.
    std::string lead;
    if (config().heartbeat.ping) heartbeats().AppendPing(lead);
    lead.resize(field_.offset);
    out.append(lead).append(*field).append(body);
    return {};
  }

  Opening ReadGreeting(ProtocolState&, std::string_view input, const Address&,
                       bool) const override {
    if (input.size() < header_size_) return {};
    const std::optional<uint64_t> body = ReadBodySize(input);
    if (!body) return Malformed(kImpossibleSize);
    const uint64_t size = header_size_ + *body;
    const size_t wanted = std::min<uint64_t>(size, FirstFrame::kMaxSize);
    if (input.size() < wanted) return {};
    const std::string_view bytes = input.substr(0, wanted);
    const bool is_heartbeat =
        size <= HeartbeatConfig::kMaxFrame && heartbeats().Classify(bytes) != Piece::Kind::kData;
    return JudgeFirstFrame(config(), {.bytes = bytes,
                                      .header_size = header_size_,
                                      .whole = wanted == size,
                                      .wire_size = wanted == size ? size : 0,
                                      .is_heartbeat = is_heartbeat});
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

  Boundary Pong(const ProtocolState&, Side, std::string_view ping,
                std::string& out) const override {
    const size_t start = out.size();
    if (heartbeats().AppendPong(ping, out)) CorrectField(start, out);
    return Boundary::kMessage;
  }

 private:
  void ListMembers(ProtocolState& opaque, StateMembers& member) const override {
    auto& state = opaque.Edit<State>();
    state.remaining = member({1, 2}, state.remaining, INT64_MAX);
  }

  // Returns the size of what follows the header, or nothing if that is negative or overflows.
  [[nodiscard]] std::optional<uint64_t> ReadBodySize(std::string_view frame) const {
    uint64_t value = ReadBigEndian({frame.data() + field_.offset, field_.size});
    if (!field_.big_endian) value = __builtin_bswap64(value) >> (64 - 8 * field_.size);
    int64_t size = 0;
    if (__builtin_add_overflow(value, field_.adjust, &size) || size < 0) return std::nullopt;
    return size;
  }

  [[nodiscard]] std::optional<std::string> FieldFor(size_t body_size) const {
    uint64_t value = 0;
    if (__builtin_sub_overflow(body_size, field_.adjust, &value) ||
        value > UINT64_MAX >> (64 - 8 * field_.size)) {
      return std::nullopt;
    }
    std::string field;
    AppendBigEndian(value, field_.size, field);
    if (!field_.big_endian) std::ranges::reverse(field);
    return field;
  }

  // A wildcard or a copied tail may have left the heartbeat at `start` with the wrong length.
  void CorrectField(size_t start, std::string& out) const {
    if (out.size() - start < header_size_) return;
    if (const auto field = FieldFor(out.size() - start - header_size_)) {
      out.replace(start + field_.offset, field_.size, *field);
    }
  }

  LengthConfig field_;
  size_t header_size_;
};

}  // namespace

std::unique_ptr<const Protocol> Make(const SharedListenerConfig& config) {
  return std::make_unique<Length>(config);
}

}  // namespace idlegate::length

// `line`: frames that end in a delimiter.
#include "server/protocol/framed_protocol.h"

namespace idlegate::line {
namespace {

constexpr size_t kNotFound = std::string_view::npos;
constexpr std::string_view kCrLf = "\r\n";

// Four bytes, so that the end of a line resets it with one store.
struct alignas(4) Stream {
  bool mid_line;        // The start of the current line has passed as data.
  uint8_t matched;      // The last piece ended with so many bytes of the delimiter.
  uint8_t ending_size;  // Tells whether the last line ended in LF or CRLF. It is 0 before any.
};

using State = PerSide<Stream>;

struct LineEnd {
  size_t end = kNotFound;  // Just past the delimiter.
  uint8_t delimiter_size = 0;
};

class Line final : public FramedProtocol<Line, State> {
 public:
  static constexpr bool kFinEndsMessage = true;

  explicit Line(const SharedListenerConfig& config)
      : FramedProtocol(config),
        lf_or_crlf_(config->line_delimiter.empty()),
        delimiter_(lf_or_crlf_ ? kCrLf : config->line_delimiter) {}

  Piece Step(State& state, Side from, std::string_view input) const {
    Stream& stream = state[from];
    const bool starts_line = !stream.mid_line;
    if (starts_line && !starts_.empty()) {
      if (const auto stray = SeekFrame(starts_, input, config().passes_stray_bytes)) return *stray;
    }
    const LineEnd found = FindEnd(stream.matched, input);
    if (found.end == kNotFound) {
      if (starts_line && CouldBeHeartbeat(from, input)) return {};
      stream.mid_line = true;
      stream.matched = MatchedAtEnd(stream.matched, input);
      return {.kind = Piece::Kind::kData,
              .boundary = Boundary::kMidFrame,
              .size = input.size(),
              .payload = input};
    }
    stream = {.ending_size = found.delimiter_size};
    Piece piece = starts_line && found.end <= HeartbeatConfig::kMaxFrame
                      ? heartbeats().Classify(from, Body(input, found))
                      : Piece{.kind = Piece::Kind::kData};
    piece.trim = found.delimiter_size;
    piece.size = found.end;
    piece.payload = {input.data(), found.end};
    return piece;
  }

  static bool AtFrameStart(const State& state, Side from) { return !state[from].mid_line; }

  std::string_view Frame(const State& state, std::string_view body, std::string& out) const {
    std::string line(body);
    if (FindEnd(0, line).end == kNotFound) line += Ending(state, Side::kClient);
    if (FindEnd(0, line).end != line.size()) return "the message has a line delimiter inside it";
    out += line;
    return {};
  }

  [[nodiscard]] std::string_view Awaited(bool) const override {
    return lf_or_crlf_ ? "the LF that ends a line" : "the line.delimiter that ends a line";
  }

  void ForgetUpstream(ProtocolState& state) const override {
    state.Edit<State>()[Side::kUpstream] = {};
  }

  void Ping(const ProtocolState& state, Side to, std::string& out) const override {
    heartbeats().AppendPing(out);
    out += Ending(state.Get<State>(), to);
  }

  Boundary Pong(ProtocolState& state, Side to, std::string_view ping,
                std::string& out) const override {
    if (heartbeats().AppendPong(to, Body(ping, FindEnd(0, ping)), out))
      out += Ending(state.Get<State>(), to);
    return Boundary::kMessage;
  }

 private:
  void ListMembers(ProtocolState& opaque, StateMembers& member) const override {
    auto& state = opaque.Edit<State>();
    const auto size = static_cast<uint8_t>(delimiter_.size());
    for (const Side side : kSides) {
      Stream& stream = state[side];
      const bool client = side == Side::kClient;
      stream.mid_line = member(client ? 1 : 2, stream.mid_line);
      stream.matched = member(client ? 3 : 4, stream.matched, static_cast<uint8_t>(size - 1));
      stream.ending_size = member(client ? 5 : 6, stream.ending_size, size);
      member.Require(stream.mid_line || stream.matched == 0);
    }
  }

  static std::string_view Body(std::string_view line, LineEnd found) {
    return line.substr(0, found.end - found.delimiter_size);
  }

  // `matched` bytes of the delimiter came just before `input`.
  [[nodiscard]] LineEnd FindEnd(size_t matched, std::string_view input) const {
    if (!lf_or_crlf_) return FindDelimiter(matched, input);
    const size_t at = input.find('\n');
    if (at == kNotFound) return {};
    const bool after_cr = at > 0 ? input[at - 1] == '\r' : matched > 0;
    return {at + 1, static_cast<uint8_t>(after_cr ? 2 : 1)};
  }

  [[nodiscard]] LineEnd FindDelimiter(size_t matched, std::string_view input) const {
    const auto size = static_cast<uint8_t>(delimiter_.size());
    if (matched > 0) {
      const std::string seam = AfterMatched(matched, input.substr(0, size - 1));
      if (const size_t at = seam.find(delimiter_); at != kNotFound) {
        return {at + size - matched, size};
      }
    }
    const size_t at = input.find(delimiter_);
    return at == kNotFound ? LineEnd{} : LineEnd{at + size, size};
  }

  [[nodiscard]] uint8_t MatchedAtEnd(size_t matched, std::string_view input) const {
    const std::string tail = AfterMatched(
        matched, input.substr(input.size() - std::min(input.size(), delimiter_.size() - 1)));
    size_t size = delimiter_.size() - 1;
    while (!tail.ends_with(delimiter_.substr(0, size))) --size;
    return static_cast<uint8_t>(size);
  }

  [[nodiscard]] std::string AfterMatched(size_t matched, std::string_view more) const {
    return std::string(delimiter_.substr(0, matched)).append(more);
  }

  // `start` has no whole delimiter, but it may end in part of one.
  [[nodiscard]] bool CouldBeHeartbeat(Side from, std::string_view start) const {
    if (start.size() >= HeartbeatConfig::kMaxFrame) return false;
    for (size_t size = 1; size < delimiter_.size(); ++size) {
      if (start.ends_with(delimiter_.substr(0, size)) &&
          heartbeats().Classify(from, start.substr(0, start.size() - size)).kind !=
              Piece::Kind::kData) {
        return true;
      }
    }
    return heartbeats().CouldBegin(from, start);
  }

  // A side is sent the line ending that it last used, or the client's if it has sent no line.
  [[nodiscard]] std::string_view Ending(const State& state, Side to) const {
    const Side model = state[to].ending_size != 0 ? to : Side::kClient;
    return lf_or_crlf_ && state[model].ending_size == 1 ? "\n" : delimiter_;
  }

  bool lf_or_crlf_;
  std::string_view delimiter_;
  std::span<const std::string> starts_ = config().line_starts;
};

}  // namespace

std::unique_ptr<const Protocol> Make(const SharedListenerConfig& config) {
  return std::make_unique<Line>(config);
}

}  // namespace idlegate::line

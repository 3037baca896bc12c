// `raw`: a stream with no frames, in which every byte is data.
#include "server/protocol/first_frame.h"
#include "server/protocol/framing.h"

namespace idlegate::raw {
namespace {

class Raw final : public Protocol {
 public:
  explicit Raw(const SharedListenerConfig& config)
      : Protocol(config, {.greets = NeedsFirstFrame(*config),
                          .forwards_heartbeats = config->heartbeat.forward,
                          .unframed = true}) {}

  Piece Next(ProtocolState&, Side, std::span<char> input) const override {
    return {.kind = Piece::Kind::kData, .size = input.size(), .payload = View(input)};
  }

  Opening ReadGreeting(ProtocolState&, std::string_view input, const Address&,
                       bool) const override {
    FirstFrame frame{.bytes = input.substr(0, FirstFrame::kMaxSize)};
    frame.wire_size = frame.bytes.size();
    if (input.empty()) return {};
    const IdentityConfig& identity = config().identity;
    if (identity.from != IdentitySource::kFirstFrame) return first_frame_.Judge(frame);

    const bool full = frame.bytes.size() == FirstFrame::kMaxSize;
    bool settled = false;  // More bytes could not change the name, or the lack of one.
    if (identity.size > 0) {
      settled = frame.bytes.size() >= identity.offset + identity.size;
    } else {
      // The stream has no frames, so a name ends at a separator or at the end of a line.
      const size_t end = frame.bytes.find_first_of("\r\n");
      frame = {.bytes = frame.bytes.substr(0, end), .whole = end != std::string_view::npos};
      frame.wire_size = frame.bytes.size();
      settled =
          frame.whole || !identity.prefix.starts_with(input.substr(0, identity.prefix.size()));
    }
    return settled || full || first_frame_.ExtractIdentity(frame) ? first_frame_.Judge(frame)
                                                                  : Opening{};
  }

  std::string_view Message(const ProtocolState&, std::string_view body,
                           std::string& out) const override {
    if (config().relayed()) return "a relayed raw stream has no place for a message";
    out += body;
    return {};
  }

 private:
  void ListMembers(ProtocolState&, StateMembers&) const override {}

  FirstFrameReader first_frame_{config()};
};

}  // namespace

std::unique_ptr<const Protocol> Make(const SharedListenerConfig& config) {
  return std::make_unique<Raw>(config);
}

}  // namespace idlegate::raw

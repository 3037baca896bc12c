// `dtu`: a serial modem's packets. Only pauses part them, so each read is taken for one, and unlike
// with any other framer the result depends on how the stream is split. Nothing is held back.
#include "server/protocol/tracker/framing.h"

namespace idlegate::dtu {
namespace {

using namespace tracker;

// A payload could begin or end with a shorter ping by chance.
constexpr size_t kShortestJoinedPing = 4;

struct State {};

class Dtu final : public FramedProtocol<Dtu, State>, public tracker::Framer {
 public:
  explicit Dtu(const SharedListenerConfig& config)
      : FramedProtocol(config, {.greets = NeedsFirstFrame(*config), .hears_any_byte = true}),
        ping_(config->heartbeat.ping ? config->heartbeat.ping->bytes : "") {}

  [[nodiscard]] Piece Step(State&, Side from, std::string_view input) const {
    if (from == Side::kUpstream || ping_.empty()) return Ending(input);
    const bool may_be_joined = ping_.size() >= kShortestJoinedPing;
    std::string_view payload = may_be_joined && input.starts_with(ping_) ? "" : input;
    while (payload.ends_with(ping_)) payload.remove_suffix(ping_.size());
    if (!payload.empty()) return Ending(may_be_joined ? payload : input);
    // Short pings go as one piece, or a long run of them would be searched once for each.
    return {.kind = Piece::Kind::kPing,
            .role = Piece::Role::kFiller,
            .size = may_be_joined ? ping_.size() : input.size()};
  }

  // What is too long for a name is data from a modem that does not register.
  static void Describe(FirstFrame& frame) {
    if (frame.bytes.size() > IdentityConfig::kMaxSize) frame.name = "";
  }

 private:
  void ListMembers(ProtocolState&, StateMembers&) const override {}

  std::string ping_;
};

}  // namespace

std::unique_ptr<const Protocol> Make(const SharedListenerConfig& config) {
  return std::make_unique<Dtu>(config);
}

}  // namespace idlegate::dtu

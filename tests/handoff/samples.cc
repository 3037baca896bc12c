#include "tests/handoff/samples.h"
#include "server/protocol/protocols.h"

namespace idlegate::handoff {
namespace {

using namespace std::chrono_literals;

TimePoint At(Duration since_boot) { return TimePoint(since_boot); }
Address Host(uint16_t port) { return *Address::Parse("192.0.2.7", port); }
Cidr Network(int bits) { return {Host(0).ip, bits}; }
TimeoutOverrides Overrides() { return {1s, kOff, std::nullopt, 4s, 5s, 6s, 7s, 8s}; }

Stamp StampAt(Duration since_boot) { return Stamp() = At(since_boot); }

Liveness::State SampleClocks() {
  Liveness::State clocks{{},
                         StampAt(1001s),
                         StampAt(1002s),
                         StampAt(1003s),
                         StampAt(1004s),
                         StampAt(1005s),
                         StampAt(1006s),
                         StampAt(1007s),
                         StampAt(1008s),
                         RoughDuration::Of(1500us),
                         1023,
                         {{{{true, true, 15}, {true, true, 2}}}}};
  clocks.waits.Get() = Liveness::Waits{
      .output = {{{{true, 1, 2, 3, At(1015s)}, {true, 4, 5, 6, At(1016s)}}}},
      .slow_client = {At(1011s), At(1012s)},
      .delayed_ping =
          Liveness::DelayedPing{Liveness::DelayedPing::Place::kBehindFrame, 77, At(1010s)},
      .handshake_step = StampAt(1009s),
      .upstream_asked = At(1017s),
      .unread_since = At(1013s),
      .ordered_close = {At(1014s), CloseReason::kShed},
      .lifetime_from = At(1018s)};
  clocks.waits->overrides.Get() = Overrides();
  return clocks;
}

// No real session has all of this at once.
Session::State SampleSession() {
  Session::State session{
      .id = 27,
      .lifecycle = {Phase::kClaiming,
                    FirstToFinish::kUpstream,
                    {{{{Link::kReleased, Receiving::kAwaitingRoom, Sending::kFinished, true},
                       {Link::kDialling, Receiving::kEnded, Sending::kBroken, true}}}}},
      .liveness = SampleClocks(),
      .relay = {.bytes_in = 420,
                .bytes_out = uint64_t{1} << 40,
                .boundary = {{Boundary::kMidFrame, Boundary::kFrame}}},
      .registration = {Identity("meter-7"), Host(50312), Registration::Status::kClaimed,
                       CloseReason::kClientReset}};
  session.relay.buffers.Get() = Relay::Buffers{
      .sides = {{{{"PI", "pong", "sent"}, {"PO", "ping", "last"}}}}, .message = "half a mess"};
  session.admission.Get() = Admission::State{.named_at = At(1027s), .stepped_aside = true};
  session.admission->opening.Get() = Opening{.to_client = "101",
                                             .to_upstream = "GET",
                                             .identity = "claimed",
                                             .frame = "hello",
                                             .fields = {{"path", "/a"}},
                                             .headers = {{"host", "b"}}};
  session.teardown.Get() = Teardown::State{
      CloseReason::kDenied, Fault::kTooBig, true,     {{{{true, At(1028s)}, {true, At(1029s)}}}},
      StampAt(1030s),       StampAt(1031s), At(1032s)};
  return session;
}

TlsChannel::State SampleTls() {
  const TlsRecords::State records{.read_sequence = 31,
                                  .write_sequence = 32,
                                  .read = {{1}, {2}, {3}},
                                  .write = {{4}, {5}, {6}},
                                  .message = {4, 0, 0, 9},
                                  .debt = 8,
                                  .cipher = tls_crypto::Cipher::kChaCha20Poly1305,
                                  .max_fragment_code = 2,
                                  .message_header_size = 4,
                                  .tls13 = false,
                                  .is_client = true,
                                  .key_update_owed = true,
                                  .close_sent = true,
                                  .close_received = true,
                                  .failed = true};
  return {records, "\x17\3"};
}

State SampleHandoffState(int fd, const SessionEvent& close) {
  State state{.next_id = 30, .owed = {close}, .events = "the hub's own format"};
  state.sessions.push_back(
      {.listener = close.listener,
       .session = SampleSession(),
       .framing = {{1, 70'000}, {2, 5}},
       .transport = {{{{{fd, std::string("a\0b", 3), {}, false, true, Break::kAfterFin},
                        {fd, "up", {}, false, true, Break::kUnreachable}}}},
                     true,
                     "PROXY TCP",
                     Host(7000),
                     {true, true}},
       .upstream = Host(9000),
       .address_admitted = true});
  state.sessions[0].transport.sides[Side::kUpstream].tls.Get() = SampleTls();
  SessionSnapshot& bare = state.sessions.emplace_back();
  bare.listener = close.listener;
  bare.session.id = 29;
  bare.transport.sides[Side::kClient].fd = fd;
  bare.transport.proxy_header = "";
  return state;
}

}  // namespace

std::shared_ptr<const ListenerConfig> SampleListener() {
  return std::make_shared<ListenerConfig>(ListenerConfig{
      .name = "devices",
      .listen = {"::", 7000},
      .protocol = FindProtocol("length"),
      .upstreams = {{"backend", 9000}, {"192.0.2.7", 9001}},
      .balance = Balance::kHash,
      .dial = Dial::kAccept,
      .messages = Messages::kEcho,
      .heartbeat = {10s, true, BytePattern{"ab", {false, true}}, BytePattern{"c", {false}}, false,
                    Match::kPrefix, true, 11s},
      .timeouts = {30s, 10min, kOff, 24h, 0.25, 1s, 2s, 3s, 4s, 5s, 6s},
      .client_keepalive = 7s,
      .upstream_keepalive = 8s,
      .goodbye = "BYE {reason}",
      .line_delimiter = "#",
      .length = {1, 2, false, -3},
      .websocket = {std::vector<std::string>{"https://example.com"}, {Network(120)}, "/up"},
      .identity = {IdentitySource::kFirstFrame, true, "id", "ID ", ",", 1, 2, 3,
                   IdentityEncoding::kBcd, Duplicates::kReplace, 9s, "meters/"},
      .auth = AuthConfig{"http://192.0.2.7/auth", 12s},
      .proxy_protocol = {{Network(121)}, ProxyVersion::kV2},
      .limits = {100, 5, 2.5, 4096, {Network(122)}, {Network(123)}}});
}

EventState SampleEventState() {
  const auto origin = std::make_shared<Origin>("earlier node", "earlier boot");
  return {.origin = {"node", "boot"},
          .log = {"directory",
                  {{{1, 8, origin, 2, 3, 4, true}, std::make_shared<std::string>("records")}},
                  {{"webhook", {{5, 6}, {0b101}}}},
                  7},
          .sinks = {{"stdout", {8, 9, "lines", 2, 10, At(1021s)}}},
          .cluster = ClusterStore::State{{{{Presence::Change::kLeft, Identity("meter-1"), At(1022s),
                                            "left", "1f ", At(1023s), true}},
                                          true},
                                         {11, 1, 12, true, 13, 14, 15, 16, 17}},
          .presence = {{{Identity("meter-2"), 18, At(1024s), At(1025s), true}},
                       {{"meter-3", {At(1026s), "details"}}},
                       {{"meter-4", 19}}}};
}

std::vector<Message> SampleMessages(int fd) {
  const SessionEvent close{SessionEvent::Type::kClose,
                           CloseReason::kKicked,
                           Host(50313),
                           28,
                           At(1020s),
                           SampleListener(),
                           Identity("meter-8"),
                           61s,
                           1,
                           2,
                           "text"};
  const SessionEvent dropped{
      .type = SessionEvent::Type::kClaimDropped, .session = 26, .identity = Identity("meter-6")};
  std::vector<Message> messages;
  messages.emplace_back(Hello{});
  messages.emplace_back(Decline{"the cause"});
  messages.emplace_back(Offer{.version = kFormatVersion,
                              .now = At(1019s),
                              .connections = 3,
                              .ticket_keys = {"keys"},
                              .listeners = {{"devices", {"::", 7000}, fd}},
                              .admin = ListeningSocket{"admin", {"localhost", 7070}, fd},
                              .handoff_fd = fd,
                              .history = "earlier events"});
  messages.emplace_back(Prepared{});
  messages.emplace_back(SampleHandoffState(fd, close));
  messages.emplace_back(Holding{});
  messages.emplace_back(Commit{});
  messages.emplace_back(Events{{close, dropped}});
  messages.emplace_back(SinksFull{true});
  messages.emplace_back(DrainOrder{5s});
  return messages;
}

}  // namespace idlegate::handoff

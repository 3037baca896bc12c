// Seeded deploys: backends are drained, killed and restarted at any byte, and refuse some clients.
// IDLEGATE_SIM_SEEDS and IDLEGATE_SIM_FIRST work as for the other simulation.
#include <doctest/doctest.h>

#include <algorithm>
#include <list>
#include <map>

#include "tests/sim/deploy_peers.h"
#include "tests/sim/rig.h"
#include "tests/sim/simulation.h"

namespace idlegate::sim::deploy {
namespace {

using namespace std::chrono_literals;

struct Client {
  Wire wire;
  bool may_speak = false;
  bool finished = false;
  bool banned = false;
  bool lost_upstream = false;  // In a way that may lose frames.
  bool left_with_half = false;
  bool unclean = false;
  size_t sent = 0;
  size_t sent_before_last_loss = 0;
  std::vector<size_t> arrived;  // At any backend.
  std::vector<size_t> replies;
  size_t pings = 0;
  size_t pongs = 0;
  size_t welcomes = 0;
  std::optional<CloseReason> close;
};

struct Served {
  Wire wire;
  Client* client;
  bool greeted = false;
  bool logged_in = false;
  bool leaving = false;
};

struct Backend {
  std::string address;
  TimePoint up_at;
  bool draining = false;
  std::list<Served> connections;
};

class Deploys {
 public:
  explicit Deploys(uint64_t seed) : network_(seed) {
    network_.erratic = random_.OneIn(2);
    network_.on_dial = [this](FakeSocket& upstream, FakeSocket& client) {
      Accept(upstream, client);
    };
    rig_.on_event = [this](const SessionEvent& event) { Note(event); };
  }

  void Play() {
    for (size_t count = random_.Between(1, 5); count != 0; --count) Join();
    for (int tick = 0; tick < 30; ++tick) Tick();
    for (int tick = 0; tick < 250; ++tick) {
      if (random_.OneIn(25)) Incident();
      Tick();
    }
    quiet_ = true;
    for (int tick = 0; tick < 3000 && !Settled(); ++tick) Tick();
    for (const Client& client : clients_) Judge(client);
    rig_.Drain();
    rig_.RunUntil(network_.now + 10s);
    rig_.ExpectNothingLeft();
  }

  [[nodiscard]] const std::string& yaml() const { return yaml_; }
  std::map<std::string, size_t> seen;

 private:
  std::string Settings() {
    const std::string heartbeat =
        protocol_ == ProtocolKind::kLine ? "ping: PING, pong: PONG, "
        : protocol_ == ProtocolKind::kLength
            ? "ping: {hex: '00000004 50494e47'}, pong: {hex: '00000004 504f4e47'}, "
            : "";
    return "workers: " + std::to_string(random_.Between(1, 2)) +
           "\nlisteners:\n- listen: 127.0.0.1:7000\n  " + dialect_.manners().keys +
           "\n  upstream: [127.0.0.1:9000" + (backends_.size() == 2 ? ", 127.0.0.1:9001" : "") +
           "]\n  timeouts: {heartbeat: 10m}\n  heartbeat: {" + heartbeat +
           "forward: " + (random_.OneIn(2) ? "true" : "false") +
           "}\n  reconnect: {within: 5m, rate: " + random_.Pick({"20/s", "1000/s"}) +
           ", buffer: " + random_.Pick({"1KiB", "64KiB"}) +
           (logs_in_ && !tracker() ? ", replay: 1, swallow: 1}\n" : "}\n");
  }

  std::vector<Backend> Backends() {
    std::vector<Backend> backends{{"127.0.0.1:9000"}};
    if (random_.OneIn(2)) backends.push_back({"127.0.0.1:9001"});
    return backends;
  }

  void Join() {
    Client& client = clients_.emplace_back(Wire(rig_.Connect(), protocol_, Side::kClient));
    client.may_speak = !websocket();
    if (websocket()) client.wire.SayRaw(dialect_.speech().Greeting(dialect_, 0));
    if (logs_in_) client.wire.Say("LOGIN", random_);
    client.wire.Say(Numbered(++client.sent, 1), random_);
  }

  void Accept(FakeSocket& upstream, FakeSocket& client) {
    Backend& backend = backends_.at(upstream.peer_address.port - 9000);
    if (network_.now < backend.up_at) return upstream.Fail(ECONNREFUSED);
    upstream.connecting = false;
    backend.connections.push_back({Wire(upstream, protocol_, Side::kUpstream),
                                   &clients_.at(client.peer_address.port - 1), !websocket()});
  }

  void Note(const SessionEvent& event) {
    Client& client = clients_.at(event.address.port - 1);
    if (event.type == SessionEvent::Type::kClose) client.close = event.reason;
    if (event.type == SessionEvent::Type::kClose) ++seen[std::string(Name(event.reason))];
    if (event.type != SessionEvent::Type::kReconnect) return;
    ++seen[std::string(Name(event.reason)) + (event.move->clean ? ", clean" : ", unclean")];
    client.unclean = client.unclean || !event.move->clean;
  }

  void Incident() {
    Backend& backend = backends_[random_.Between(0, backends_.size() - 1)];
    Client& client = clients_[random_.Between(0, clients_.size() - 1)];
    switch (random_.Between(0, planned_ ? 4 : 7)) {
      case 0:
        return rig_.TakeOver(random_.Between(1, 2));
      case 1:
        return rig_.Reload(yaml_);
      case 2:
        if (random_.OneIn(4) && client.may_speak && !client.finished) Finish(client);
        return;
      case 3:
      case 4:
        backend.draining = true;
        return rig_.DrainUpstream(backend.address);
      case 5:
        client.banned = client.banned || random_.OneIn(2);
        return;
      default:
        return Kill(backend);
    }
  }

  void Finish(Client& client) {
    client.finished = true;
    if (websocket()) client.wire.SayClose(1000);
  }

  void Kill(Backend& backend) {
    backend.up_at = network_.now + random_.Between(700ms, 3s);
    const bool graceful = websocket() && random_.OneIn(2);
    for (Served& served : backend.connections) {
      Client& client = *served.client;
      client.lost_upstream = true;
      client.sent_before_last_loss = client.sent;
      client.left_with_half = client.left_with_half || !served.wire.said_all();
      if (graceful && served.logged_in && served.wire.said_all() && !served.leaving)
        served.wire.socket->PeerWrite("\x88\x02\x03\xe9");
      served.wire.socket->PeerClose();
    }
    backend.connections.clear();
  }

  void Tick() {
    for (Client& client : clients_) Act(client);
    for (Backend& backend : backends_) {
      std::erase_if(backend.connections, [this](Served& served) { return !Serve(served); });
      if (!backend.draining || !backend.connections.empty() || !random_.OneIn(4)) continue;
      backend.draining = false;
      backend.up_at = std::max(backend.up_at, network_.now + random_.Between(0ms, 300ms));
      rig_.pool().SetDraining(backend.address, false, network_.now);
    }
    std::vector<std::pair<UpstreamPool::Target, Health::State>> probes;
    rig_.pool().BeginProbes(network_.now, probes);
    for (const auto& [target, health] : probes) {
      const bool up = network_.now >= backends_.at(target.address.port - 9000).up_at;
      rig_.pool().ProbeEnded(target, network_.now, up ? "" : "Connection refused");
    }
    rig_.RunUntil(network_.now + random_.Between(1ms, 40ms));
  }

  void Act(Client& client) {
    if (client.may_speak && !client.finished && !quiet_ && client.wire.said_all() &&
        random_.OneIn(3)) {
      const bool ping = random_.OneIn(4);
      const size_t largest = std::min<size_t>(dialect_.manners().largest_body, 40'000);
      const size_t size = random_.OneIn(12) ? random_.Between(0, largest) : random_.Between(0, 60);
      client.wire.Say(ping ? "PING" : Numbered(++client.sent, size), random_);
      if (ping && dialect_.manners().answered) ++client.pings;
    }
    for (const std::string& text : client.wire.Exchange(random_)) {
      if (text == "HEAD") {
        Expect(!std::exchange(client.may_speak, true),
               "a client got a second answer to its upgrade");
      } else if (text == "PONG") {
        ++client.pongs;
      } else if (text == "WELCOME") {
        ++client.welcomes;
      } else if (text.starts_with("CLOSE")) {
        Expect(client.finished || client.banned || client.left_with_half, "a client got a Close");
      } else if (text != "PING" && text != "BANNED") {
        client.replies.push_back(NumberOf(text));
      }
    }
    if (client.finished && client.wire.said_all() && !websocket()) client.wire.socket->PeerFinish();
    if (client.wire.socket->PeerEnd() != FakeSocket::End::kOpen) client.wire.socket->PeerClose();
  }

  // Returns whether the connection is still open.
  bool Serve(Served& served) {
    Client& client = *served.client;
    for (const std::string& text : served.wire.Exchange(random_)) {
      if (served.leaving) break;
      if (text == "HEAD") {
        served.wire.SayRaw(client.banned ? "HTTP/1.1 403 No\r\n\r\n" : dialect_.speech().Answer(0));
        served.greeted = true;
        served.leaving = client.banned;
      } else if (text.starts_with("CLOSE")) {
        served.wire.SayClose(1001);
        served.leaving = true;
      } else if (text == "PING") {
        served.wire.Say("PONG", random_);
      } else if (text == "LOGIN") {
        Expect(!std::exchange(served.logged_in, true), "a login came twice");
        served.wire.Say(client.banned ? "BANNED" : "WELCOME", random_);
      } else if (text != "PONG") {
        Expect(std::exchange(served.logged_in, true) || !logs_in_,
               "a message came before the login");
        client.arrived.push_back(NumberOf(text));
        served.wire.Say(Numbered(client.arrived.back(), random_.Between(0, 30)), random_);
      }
    }
    const FakeSocket::End end = served.wire.socket->PeerEnd();
    Expect(end != FakeSocket::End::kFin || !served.wire.inside_message() || served.leaving ||
               client.close,
           "an upstream got half a message and a clean end");
    const bool done = served.leaving || end == FakeSocket::End::kFin ||
                      (client.banned && (served.logged_in || (served.greeted && !logs_in_)));
    if (end != FakeSocket::End::kReset && !(done && served.wire.said_all())) return true;
    served.wire.socket->PeerClose();
    return false;
  }

  [[nodiscard]] bool Settled() const {
    return rig_.Stats().held.value() == 0 &&
           std::ranges::all_of(clients_, [](const Client& client) {
             const bool caught_up = !client.replies.empty() &&
                                    client.replies.back() == client.sent &&
                                    client.pongs == client.pings;
             return client.wire.socket->peer_closed ||
                    (caught_up && !client.finished && !client.banned);
           });
  }

  static void Judge(const Client& client) {
    for (const auto* numbers : {&client.arrived, &client.replies}) {
      Expect(std::ranges::adjacent_find(*numbers, std::greater_equal()) == numbers->end(),
             "a message is repeated or out of order");
    }
    if (client.banned) return Expect(client.close.has_value(), "a banned client stays");
    Expect(client.welcomes <= 1, "a client saw the answer to a replayed login");
    if (client.close && (client.left_with_half || (client.finished && client.lost_upstream)))
      return;
    Expect(client.finished ? client.close == CloseReason::kClientClosed : !client.close,
           "a client was closed, or for the wrong reason");
    const size_t later = client.sent - client.sent_before_last_loss;
    Expect(std::cmp_equal(std::ranges::count_if(
                              client.arrived,
                              [&](size_t number) { return number > client.sent_before_last_loss; }),
                          later),
           "a message that no lost upstream can have had is missing");
    Expect(client.unclean || client.arrived.size() == client.sent,
           "a message is missing after clean moves");
    if (client.lost_upstream) return;
    Expect(!client.unclean, "a planned move was not clean");
    Expect(client.replies == client.arrived, "a reply is missing");
    Expect(client.pongs == client.pings || client.finished, "a heartbeat was not answered once");
  }

  [[nodiscard]] bool websocket() const { return protocol_ == ProtocolKind::kWebSocket; }

  [[nodiscard]] bool tracker() const { return dialect_.manners().acknowledges; }

  ProtocolKind ChooseProtocol() {
    using enum ProtocolKind;
    return random_.OneIn(3) ? random_.Pick({kJt808, kGt06, kTeltonika, kH02, kTk103, kQueclink})
                            : random_.Pick({kLine, kLength, kWebSocket});
  }

  // A preset knows whether there is a login.
  bool ChooseLogin() {
    using enum ProtocolKind;
    if (!tracker()) return random_.OneIn(2);
    return protocol_ == kJt808 || protocol_ == kGt06 || protocol_ == kTeltonika;
  }

  FakeNetwork network_;
  Random& random_ = network_.random;
  const ProtocolKind protocol_ = ChooseProtocol();
  const Dialect dialect_{protocol_};
  const bool logs_in_ = ChooseLogin();
  const bool planned_ = random_.OneIn(2);
  std::vector<Backend> backends_ = Backends();
  const std::string yaml_ = Settings();
  std::deque<Client> clients_;
  Rig rig_{network_, yaml_};
  bool quiet_ = false;
};

TEST_CASE("the promises of reconnect hold for each seed of deploys") {
  const auto [first, count] = ChosenSeeds(300);
  std::map<std::string, size_t> seen;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    Deploys deploys(seed);
    try {
      deploys.Play();
    } catch (const Violation& violation) {
      FAIL_CHECK("seed ", seed, ": ", std::string(violation.what()), "\n", deploys.yaml());
    }
    for (const auto& [what, times] : deploys.seen) seen[what] += times;
  }
  if (count < 300) return;
  for (const std::string what :
       {"upstream_drained, clean", "upstream_closed, clean", "upstream_closed, unclean",
        "upstream_reset, unclean", "upstream_closed", "denied", "client_closed"}) {
    CHECK_MESSAGE(seen[what] != 0, what);
  }
}

}  // namespace
}  // namespace idlegate::sim::deploy

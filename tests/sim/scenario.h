// A gateway on the fake clock, for tests that say exactly what happens and when.
#pragma once

#include <doctest/doctest.h>

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "tests/sim/rig.h"

namespace idlegate::sim {

using namespace std::chrono_literals;

class Scenario {
 public:
  // `listener` is the keys of one listener, in YAML's flow style.
  explicit Scenario(const std::string& listener, const std::string& top_level = {})
      : rig(network, Yaml(listener, top_level)) {
    rig.on_event = [this](SessionEvent& event) { events.push_back(std::move(event)); };
    network.on_dial = [this](FakeSocket& upstream, FakeSocket& of_client) {
      upstream.connecting = upstreams_hang;
      upstreams_[&of_client] = &upstream;
    };
  }

  static std::string Yaml(const std::string& listener, const std::string& top_level = {}) {
    return top_level + "\nlisteners: [{listen: '127.0.0.1:7000', " + listener + "}]";
  }

  FakeSocket& Connect() {
    FakeSocket& socket = rig.Connect();
    rig.Run();
    return socket;
  }
  // A client that has sent one line, which its upstream has read.
  FakeSocket& Join() {
    FakeSocket& socket = Connect();
    Send(socket, "hello\n");
    if (dialled(socket)) upstream(socket).PeerRead();
    return socket;
  }
  [[nodiscard]] bool dialled(FakeSocket& client) const { return upstreams_.contains(&client); }
  FakeSocket& upstream(FakeSocket& client) { return *upstreams_.at(&client); }

  // Returns how much the gateway would take.
  size_t Send(FakeSocket& from, std::string_view bytes) {
    size_t sent = 0;
    for (size_t step = 1; step != 0 && sent < bytes.size(); sent += step) {
      step = from.PeerWrite(bytes.substr(sent));
      rig.Run();
    }
    return sent;
  }
  std::string Receive(FakeSocket& at) {
    std::string all;
    for (rig.Run(); !at.received.empty(); rig.Run()) all += at.PeerRead();
    return all;
  }
  void Wait(Duration time) { rig.RunUntil(network.now + time); }
  // Time passes and the gateway does not run.
  void Stall(Duration time) { network.now += time; }

  [[nodiscard]] const SessionEvent* CloseOf(const FakeSocket& client) const {
    for (const SessionEvent& event : events) {
      if (event.type == SessionEvent::Type::kClose && event.address == client.peer_address) {
        return &event;
      }
    }
    return nullptr;
  }
  // Such as "idle_timeout at 10000 ms", or "open".
  [[nodiscard]] std::string Fate(const FakeSocket& client) const {
    const SessionEvent* close = CloseOf(client);
    if (close == nullptr) return "open";
    return std::string(Name(close->reason)) + " at " +
           std::to_string((close->time - start_) / 1ms) + " ms";
  }

  FakeNetwork network{1};
  std::vector<SessionEvent> events;
  bool upstreams_hang = false;
  Rig rig;

 private:
  const TimePoint start_ = network.now;
  std::map<FakeSocket*, FakeSocket*> upstreams_;
};

inline const std::string kLineUpstream = "protocol: line, upstream: '127.0.0.1:9000', ";
inline const std::string kRelay = kLineUpstream + "heartbeat: {ping: PING, pong: PONG}, ";
inline const std::string kPinging = kLineUpstream + "heartbeat: {interval: 1s}, ";

}  // namespace idlegate::sim

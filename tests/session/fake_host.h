// Stands in for a worker: it records what a session asks for, and answers as the test has set.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "config/load.h"
#include "server/protocol/protocols.h"
#include "server/session/host.h"
#include "server/session/policy.h"

namespace idlegate::test {

using namespace std::chrono_literals;

inline constexpr TimePoint kStart(1h);

// `keys` are those of one listener, in YAML's flow style.
inline Policy PolicyOf(const std::string& keys) {
  const std::string yaml = "listeners: [{listen: '127.0.0.1:7000', " + keys + "}]";
  const auto config = ParseConfig(yaml, "test.yaml", Protocols()).listeners.front();
  return {config, Protocol::For(config)};
}

struct FakeHost : Host, Backends {
  struct Peer {
    std::string got;
    size_t buffered = 0;
    size_t unread = 0;
    std::optional<StreamEnd> hung_up;
    SendProgress progress;
  };

  virtual ~FakeHost() = default;

  // The calls since the last time, such as "open, dial".
  std::string TakeCalls() { return std::exchange(calls, {}); }
  void Note(const std::string& call) { calls += (calls.empty() ? "" : ", ") + call; }
  static std::string NameOf(Side side) { return side == Side::kClient ? "client" : "upstream"; }

  size_t Send(Side to, std::string_view bytes) override {
    peers[to].got += bytes;
    return bytes.size();
  }
  void SendToClient(SharedQueue& frames) override {
    for (const auto& [bytes, shared] : frames.Runs()) peers[Side::kClient].got += bytes;
    frames.Clear();
  }
  [[nodiscard]] size_t Buffered(Side to) const override { return peers[to].buffered; }
  bool OutputWaiting(Side to) override { return peers[to].progress.waiting != 0; }
  SendProgress Progress(Side to) override {
    peers[to].progress.at = now;
    return peers[to].progress;
  }
  [[nodiscard]] bool InputWaiting(Side from) const override { return Unread(from) != 0; }
  [[nodiscard]] size_t Unread(Side from) const override { return peers[from].unread; }
  [[nodiscard]] std::optional<StreamEnd> HungUp(Side from) const override {
    return peers[from].hung_up;
  }
  Undelivered UndeliveredToUpstream() override { return undelivered; }
  size_t Finish(Side to) override {
    Note("finish " + NameOf(to));
    return 1;
  }
  void Release(Side side, bool reset) override {
    Note((reset ? "reset " : "release ") + NameOf(side));
  }
  void Dial() override { Note("dial"); }

  Backends& backends() override { return *this; }
  UpstreamProbe ProbeDue(bool) override { return UpstreamProbe::kNone; }
  void Heard() override {}
  void WithdrawProbe(TimePoint) override {}
  TimePoint SilentSince(TimePoint asked, bool) override { return asked; }
  void Answered() override {}
  void Failed(std::string_view cause) override { Note("backend failed: " + std::string(cause)); }
  void Ended() override {}
  [[nodiscard]] Address address() const override { return {}; }
  [[nodiscard]] Standing standing() const override { return backend_standing; }
  [[nodiscard]] bool AnyUp() const override { return any_up; }
  bool AnyProven() override { return any_up; }
  Motive MotiveOf(const Address&, TimePoint) override { return motive; }
  Turn TakeTurn() override { return Turn::kGranted; }
  void AwaitTurn(bool urgent) override { Note(urgent ? "queue first" : "queue"); }

  [[nodiscard]] bool Congested() const override { return false; }
  [[nodiscard]] bool MayOverdraw() const override { return false; }
  bool MayKeep(size_t) override { return may_keep; }
  [[nodiscard]] std::string SessionName() const override { return "boot-1"; }
  bool MayPublish() override { return log_has_room; }
  void TakeLastMessages() override { log_has_room = log_has_reserve; }
  [[nodiscard]] bool Ready() const override { return true; }
  bool AdmitAddress() override { return true; }
  void Authorize(const Opening&) override { Note("authorize"); }
  void Claim() override { Note("claim"); }
  void DropClaim() override { Note("drop claim"); }

  void ReportOpen(bool reached, Duration) override { Note(reached ? "open" : "open unreached"); }
  void ReportMessage(std::string payload) override { Note("message " + payload); }
  void ReportReconnect(const Move& move, CloseReason, Duration) override {
    Note(move.clean ? "moved" : "moved unclean");
  }
  void ReportClientFinished(CloseReason) override { Note("offline"); }
  void ReportClose(CloseReason reason, std::string_view cause) override {
    Note(std::string(Name(reason)) + (cause.empty() ? "" : ": ") + std::string(cause));
  }
  void ReportProbe() override { Note("probe"); }
  void ReportRequest() override { Note("request"); }
  void ReportFailedHandshake(CloseReason reason, std::string_view) override {
    Note("failed as " + std::string(Name(reason)));
  }

  TimePoint now = kStart;
  PerSide<Peer> peers;
  bool log_has_room = true;
  bool log_has_reserve = true;
  Undelivered undelivered;
  Standing backend_standing = Standing::kInService;
  Motive motive = Motive::kDecided;
  bool any_up = false;
  bool may_keep = true;
  std::string calls;
};

}  // namespace idlegate::test

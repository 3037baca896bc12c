#include "server/outbound/http_client.h"

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <vector>

#include "server/outbound/destination.h"

namespace idlegate {
namespace {

// A connection that leaves a request unanswered for this long may be dead.
constexpr Duration kSuspectAfter = std::chrono::seconds(1);
constexpr size_t kFirstConnections = 16;

}  // namespace

// The client's half on the other thread.
class HttpClient::Sender {
 public:
  Sender(EventLoop& loop, const ReturnPath<HttpClient>& client, const ServiceUrl& url,
         const ClientTlsConfig& tls)
      : loop_(loop),
        client_(client),
        destination_(loop, url, tls, [this](bool moved) { OnLookup(moved); }) {}

  void Post(RequestId id, const Compose& compose) {
    calls_[id].post = compose();
    StartWaiting();
  }

  void Cancel(RequestId id) {
    calls_.erase(id);
    StartWaiting();
  }

  // libcurl keeps an HTTP/2 connection whose request was given up, and the other idle connections
  // have often died with this one. So none of the pool is used again.
  void TimeOut(RequestId id) {
    const auto call = calls_.find(id);
    if (call == calls_.end()) return;
    const TimePoint started = call->second.started;
    const bool suspect = last_answer_ < started || loop_.Now() - started >= kSuspectAfter;
    if (suspect && UsesPool(call->second)) pool_ = nullptr;
    Cancel(id);
  }

 private:
  struct Call {
    HttpPost post;
    TimePoint started;
    bool connected = false;
    bool repeated = false;
    std::optional<Transfer> transfer;
  };

  [[nodiscard]] bool UsesPool(const Call& call) const {
    return call.transfer && call.transfer->driver() == pool_;
  }

  // A handshake costs as much as dozens of requests. So a burst opens a few connections, and
  // doubles them while those stay busy. `freed` more requests are likely to find an idle one.
  void StartWaiting(size_t freed = 0) {
    if (!destination_.ready()) return;
    std::vector<RequestId> waiting;
    size_t connecting = 0;
    size_t connected = 0;
    for (const auto& [id, call] : calls_) {
      if (!call.transfer) waiting.push_back(id);
      if (UsesPool(call)) ++(call.connected ? connected : connecting);
    }
    const size_t window = std::max(kFirstConnections, connected);
    size_t room = std::max(window - std::min(window, connecting), freed);
    // The newest requests go first, since they have the most time left.
    for (; room > 0 && !waiting.empty(); waiting.pop_back()) {
      if (Start(waiting.back())) --room;
    }
  }

  // Returns false if the request has failed at once.
  bool Start(RequestId id) {
    Call& call = calls_.at(id);
    call.started = loop_.Now();
    call.connected = false;
    try {
      if (!pool_) pool_ = std::make_shared<CurlDriver>(loop_);
      call.transfer.emplace(pool_, destination_.Target(), [this, id](HttpAnswer answer) {
        Finish(id, std::move(answer));
        StartWaiting(1);
      });
      call.transfer->PostJson(call.post, [this, &call] {
        call.connected = true;
        if (!start_more_.armed()) start_more_.SetAt(loop_.Now());
      });
      return true;
    } catch (const std::runtime_error& error) {
      Finish(id, {.failure = error.what()});
      return false;
    }
  }

  void Finish(RequestId id, HttpAnswer answer) {
    if (answer.status != 0 && UsesPool(calls_.at(id))) last_answer_ = loop_.Now();
    calls_.erase(id);
    client_.Post(&HttpClient::OnAnswer, id, std::move(answer));
  }

  void OnLookup(bool moved) {
    if (moved) {
      pool_ = nullptr;
      if (!leave_old_address_.armed()) leave_old_address_.SetIn(kSuspectAfter);
    }
    StartWaiting();
  }

  void RepeatStranded() {
    for (auto& [id, call] : calls_) {
      if (call.transfer && !UsesPool(call) && !std::exchange(call.repeated, true)) {
        call.transfer.reset();
      }
    }
    StartWaiting();
  }

  EventLoop& loop_;
  ReturnPath<HttpClient> client_;
  Destination destination_;
  // For new requests. An earlier pool lasts as long as its requests do.
  std::shared_ptr<CurlDriver> pool_;
  TimePoint last_answer_;
  std::map<RequestId, Call> calls_;
  Alarm start_more_{loop_, [this] { StartWaiting(); }};
  Alarm leave_old_address_{loop_, [this] { RepeatStranded(); }};
};

HttpClient::HttpClient(EventLoop& loop, LoopThread& thread, const std::string& url,
                       const ClientTlsConfig& tls)
    : loop_(loop), sender_(thread, ReturnPath(loop, self_), ServiceUrl::Parse(url), tls) {}

HttpClient::~HttpClient() = default;

HttpClient::RequestId HttpClient::Post(Compose compose, Duration timeout, Handler done) {
  const RequestId id = ++last_id_;
  auto deadline = std::make_unique<Alarm>(loop_, [this, id] {
    sender_.Post(&Sender::TimeOut, id);
    OnAnswer(id, {.failure = "no answer in time", .timed_out = true});
  });
  deadline->SetIn(timeout);
  requests_[id] = {std::move(done), std::move(deadline)};
  sender_.Post(&Sender::Post, id, std::move(compose));
  return id;
}

void HttpClient::Cancel(RequestId id) {
  if (requests_.erase(id) != 0) sender_.Post(&Sender::Cancel, id);
}

void HttpClient::OnAnswer(RequestId id, const HttpAnswer& answer) {
  if (const auto request = requests_.extract(id)) request.mapped().done(answer);
}

}  // namespace idlegate

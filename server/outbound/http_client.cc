#include "server/outbound/http_client.h"

#include <optional>
#include <stdexcept>

#include "server/outbound/destination.h"

namespace idlegate {
namespace {

// A connection that leaves a request unanswered for this long may be dead.
constexpr Duration kSuspectAfter = std::chrono::seconds(1);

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
    if (destination_.ready()) Start(id);
  }

  void Cancel(RequestId id) { calls_.erase(id); }

  // libcurl keeps an HTTP/2 connection whose request was given up, and the other idle connections
  // have often died with this one. So none of the pool is used again.
  void TimeOut(RequestId id) {
    const auto call = calls_.find(id);
    if (call == calls_.end()) return;
    const TimePoint started = call->second.started;
    const bool suspect = last_answer_ < started || loop_.Now() - started >= kSuspectAfter;
    if (suspect && UsesPool(call->second)) pool_ = nullptr;
    calls_.erase(call);
  }

 private:
  struct Call {
    HttpPost post;
    TimePoint started;
    bool repeated = false;
    std::optional<Transfer> transfer;
  };

  [[nodiscard]] bool UsesPool(const Call& call) const {
    return call.transfer && call.transfer->driver() == pool_;
  }

  template <typename Filter>
  void StartEach(Filter filter) {
    for (auto next = calls_.begin(); next != calls_.end();) {
      auto& [id, call] = *next++;
      if (filter(call)) Start(id);
    }
  }

  void Start(RequestId id) {
    Call& call = calls_.at(id);
    call.started = loop_.Now();
    try {
      if (!pool_) pool_ = std::make_shared<CurlDriver>(loop_);
      call.transfer.emplace(pool_, destination_.Target(),
                            [this, id](HttpAnswer answer) { Finish(id, std::move(answer)); });
      call.transfer->PostJson(call.post);
    } catch (const std::runtime_error& error) {
      Finish(id, {.failure = error.what()});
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
    StartEach([](const Call& call) { return !call.transfer; });
  }

  void RepeatStranded() {
    StartEach(
        [this](Call& call) { return !UsesPool(call) && !std::exchange(call.repeated, true); });
  }

  EventLoop& loop_;
  ReturnPath<HttpClient> client_;
  Destination destination_;
  // For new requests. An earlier pool lasts as long as its requests do.
  std::shared_ptr<CurlDriver> pool_;
  TimePoint last_answer_;
  std::map<RequestId, Call> calls_;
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

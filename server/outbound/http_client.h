// Posts JSON to one URL. All that can take time, from lookups to TLS, is done on another thread.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "config/config.h"
#include "server/net/alarm.h"
#include "server/outbound/http_messages.h"
#include "server/outbound/loop_thread.h"

namespace idlegate {

// Lives on `loop`, where each `done` runs too. It keeps connections open, and makes new ones after
// a timeout or when the host's name moves. A request that is then still unanswered may be sent
// twice.
class HttpClient {
 public:
  using RequestId = uint64_t;
  // Runs on the other thread, so it must own all that it uses.
  using Compose = std::function<HttpPost()>;
  using Handler = std::function<void(const HttpAnswer&)>;

  // Does nothing outside the process but look the name up. `thread` must outlive it.
  HttpClient(EventLoop& loop, LoopThread& thread, const std::string& url,
             const ClientTlsConfig& tls);
  // Cancels every request.
  ~HttpClient();

  // Calls `done` once, in a later turn, unless the request is cancelled.
  RequestId Post(Compose compose, Duration timeout, Handler done);
  void Cancel(RequestId id);

 private:
  class Sender;

  struct Request {
    Handler done;
    std::unique_ptr<Alarm> deadline;
  };

  void OnAnswer(RequestId id, const HttpAnswer& answer);

  EventLoop& loop_;
  std::map<RequestId, Request> requests_;
  RequestId last_id_ = 0;
  std::shared_ptr<HttpClient*> self_ = std::make_shared<HttpClient*>(this);
  OnThread<Sender> sender_;
};

}  // namespace idlegate

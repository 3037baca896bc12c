// The HTTP side of a WebSocket: judges the request, and answers it or rewrites it for the upstream.
#pragma once

#include <string>
#include <string_view>

#include "config/config.h"
#include "config/regex.h"
#include "server/protocol/http/head_search.h"
#include "server/protocol/http/http_head.h"
#include "server/protocol/http/request_body.h"
#include "server/protocol/protocol.h"

namespace idlegate {

// Reads the HTTP heads of one listener. Its results are those of ReadGreeting() and ReadAnswer().
class Upgrade {
 public:
  // `config` must outlive it. With a `carried` protocol, the gateway both answers the request and
  // passes it on, and prefers a subprotocol that has this name in it.
  explicit Upgrade(const ListenerConfig& config, std::string_view carried = {});

  // `body` is set for a plain request that is to be relayed.
  Opening ReadRequest(HeadProgress& progress, std::string_view input, const Address& peer,
                      bool ready, std::optional<RequestBody>* body = nullptr) const;
  Opening ReadResponse(HeadProgress& progress, std::string_view input,
                       std::optional<HttpHead>* head = nullptr) const;
  Opening ReadPlainResponse(HeadProgress& progress, std::string_view input,
                            std::optional<HttpHead>& head) const;

 private:
  [[nodiscard]] Opening Judge(const HttpHead& request, const Address& peer, bool plain) const;
  [[nodiscard]] std::optional<std::string> FindName(const HttpHead& request) const;

  const ListenerConfig& config_;
  std::string_view carried_;
  std::optional<Regex> plain_paths_;
  std::optional<Regex> name_in_path_;
};

// As Protocol::SetHeaders(). More may follow the head in `request`.
void SetRequestHeaders(const Headers& headers, std::string& request);

// For a reconnect. The first puts the subprotocol that `response` chose first in the request.
std::string WithAgreedSubprotocol(std::string_view request, std::string_view response);
std::string MarkedResumed(std::string_view request, std::string_view session);

// A whole plain-text response. `status` is as in "400 Bad Request"; `fields` are whole lines.
std::string PlainHttpResponse(std::string_view status, std::string_view text,
                              std::string_view fields = {});

// The response to a client that is closed before its upgrade is answered.
std::string RefusalResponse(CloseReason reason, const Rejection& rejection);

// Answers a request for `websocket.health_path`.
Opening AnswerHealthCheck(const HttpHead& request, bool ready);

// Refuses a request with a response that gives the cause.
Opening RefuseUpgrade(std::string_view status, std::string_view cause,
                      std::string_view fields = {});

}  // namespace idlegate

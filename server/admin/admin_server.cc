#include "server/admin/admin_server.h"

#include <fmt/format.h>

#include <utility>

#include "config/config.h"
#include "server/admin/event_streams.h"
#include "server/admin/handlers.h"
#include "server/admin/http_server.h"
#include "server/admin/liveness_check.h"
#include "server/admin/routes.h"
#include "server/admin/session_lister.h"
#include "server/control/worker_pool.h"
#include "server/net/listen.h"

namespace idlegate {

using namespace admin;

class AdminServer::Impl final : public HttpHandler {
 public:
  Impl(const Parts& parts, int listener, const AdminConfig& config)
      : access{config.token, BoundAddress(listener).is_loopback(), config.send_token},
        streams(parts.loop, parts.events),
        http(parts.loop, listener, *this),
        parts_(parts),
        liveness_(parts.loop, parts.workers),
        lister_(parts.loop, parts.workers, parts.events) {}

  std::optional<HttpResponse> Screen(const HttpRequest& request) override {
    const RouteMatch match = Match(request);
    const Audience audience = match.route != nullptr ? match.route->audience : Audience::kOperator;
    if (auto refusal = access.Refusal(request, audience)) return refusal;
    if (match.route != nullptr) return std::nullopt;
    if (match.allow.empty()) {
      return ErrorResponse(HttpStatus::kNotFound, "there is no route " + request.path);
    }
    HttpResponse refusal = ErrorResponse(
        HttpStatus::kMethodNotAllowed, fmt::format("{} takes only {}", request.path, match.allow));
    refusal.allow = match.allow;
    return refusal;
  }

  void Handle(const HttpRequest& request, const Respond& respond) override {
    // A reload may have changed the token while the body arrived.
    if (auto refusal = Screen(request)) return respond(std::move(*refusal));
    const auto [route, subject, allow] = Match(request);
    // Probes, scrapers and browsers add parameters of their own, to get past caches.
    if (route->audience == Audience::kOperator || route->audience == Audience::kSender) {
      CheckParameters(*route, request);
      if (unanswered_.use_count() > kMaxUnanswered) {
        throw HttpError(HttpStatus::kUnavailable, "too many requests are waiting for a worker");
      }
    }
    const Respond counted = [respond, ticket = unanswered_](HttpResponse response) {
      respond(std::move(response));
    };
    route->handler({request, subject, counted, parts_, streams, liveness_, lister_, http.stats()});
  }

  AccessPolicy access;
  EventStreams streams;
  HttpServer http;

 private:
  // A load balancer that was given no path asks for `/`. It gets readiness wherever it would not
  // get the page, whose status says the same.
  [[nodiscard]] RouteMatch Match(const HttpRequest& request) const {
    const bool options = request.method == "OPTIONS";
    const bool no_path = request.path == "/" || (options && request.path == "*");
    const bool probe = no_path && (options || access.Refusal(request, Audience::kBrowser));
    const RouteMatch readiness = probe ? FindRoute(request.method, "/readyz") : RouteMatch{};
    return readiness.route != nullptr ? readiness : FindRoute(request.method, request.path);
  }

  // A request that timed out is still in the mailbox of the stuck worker that it waited for.
  static constexpr long kMaxUnanswered = 2 * HttpServer::kMaxConnections;

  Parts parts_;
  LivenessCheck liveness_;
  SessionLister lister_;
  std::shared_ptr<char> unanswered_ = std::make_shared<char>();  // Each holds a copy.
};

AdminServer::AdminServer(const Parts& parts, int listener, const AdminConfig& config)
    : impl_(std::make_unique<Impl>(parts, listener, config)) {}

AdminServer::~AdminServer() = default;

void AdminServer::StartAccepting() { impl_->http.StartAccepting(); }

void AdminServer::StopAccepting() { impl_->http.StopAccepting(); }

void AdminServer::SetTokens(const AdminConfig& config) {
  impl_->access.send_token = config.send_token;
  if (config.token == impl_->access.token) return;
  impl_->access.token = config.token;
  impl_->streams.EndAll();
}

void AdminServer::Finish(std::function<void()> done) {
  impl_->streams.EndAll();
  impl_->http.Finish(std::move(done));
}

}  // namespace idlegate

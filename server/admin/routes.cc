#include "server/admin/routes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>

#include "server/admin/handlers.h"

namespace idlegate::admin {
namespace {

using enum Audience;

constexpr auto kRoutes = std::to_array<ApiRoute>({
    {"GET", "/healthz", ShowLiveness, kProbe},
    {"GET", "/readyz", ShowReadiness, kProbe},
    {"GET", "/metrics", ShowMetrics, kScraper},
    {"GET",
     "/sessions",
     ListSessions,
     kOperator,
     {"listener", "identity", "address", "limit", "after"}},
    {"GET", "/sessions/{id}", ShowSession},
    {"PATCH", "/sessions/{id}", OverrideSession},
    {"DELETE", "/sessions/{id}", KickSession, kOperator, {"after"}},
    {"POST", "/sessions/{id}/touch", TouchSession},
    {"POST", "/sessions/{id}/send", SendToSession, kSender},
    {"GET", "/presence", ListPresence, kOperator, {"limit", "after"}},
    {"GET", "/presence/{identity}", ShowIdentity},
    {"DELETE", "/presence/{identity}", KickIdentity},
    {"POST", "/presence/{identity}/send", SendToIdentity, kSender},
    {"POST", "/send", SendToMany, kSender},
    {"GET", "/events", StreamEvents, kOperator, {"after"}},
    {"GET", "/events/undelivered", ListUndelivered, kOperator},
    {"GET", "/upstreams", ListUpstreams},
    {"POST", "/upstreams/{address}/drain", DrainUpstream},
    {"POST", "/upstreams/{address}/resume", ResumeUpstream},
    {"POST", "/reload", Reload},
    {"POST", "/drain", Drain},
    {"POST", "/shed", Shed},
    {"GET", "/", ShowPageFile, kBrowser},
    {"GET", "/static/{file}", ShowPageFile, kBrowser},
});

// What stands for the pattern's {name}, if `path` fits it.
std::optional<std::string_view> SubjectOf(std::string_view pattern, std::string_view path) {
  const size_t open = pattern.find('{');
  if (open == pattern.npos)
    return pattern == path ? std::optional(std::string_view()) : std::nullopt;
  if (!path.starts_with(pattern.substr(0, open))) return std::nullopt;
  const std::string_view subject = path.substr(open, path.find('/', open) - open);
  const bool rest_fits =
      path.substr(open + subject.size()) == pattern.substr(pattern.find('}') + 1);
  return rest_fits && !subject.empty() ? std::optional(subject) : std::nullopt;
}

}  // namespace

std::span<const ApiRoute> Routes() { return kRoutes; }

RouteMatch FindRoute(std::string_view method, std::string_view path) {
  if (method == "HEAD") method = "GET";
  std::string allow;
  for (const ApiRoute& route : kRoutes) {
    const auto subject = SubjectOf(route.path, path);
    if (!subject) continue;
    const bool probed = method == "OPTIONS" && route.audience == kProbe;
    if (route.method == method || probed)
      return {.route = &route, .subject = PercentDecode(*subject)};
    allow.append(allow.empty() ? "" : ", ").append(route.method);
  }
  return {.allow = allow};
}

void CheckParameters(const ApiRoute& route, const HttpRequest& request) {
  const std::span known(route.parameters.begin(), std::ranges::find(route.parameters, ""));
  for (const auto& [name, value] : request.query) {
    std::string fault;
    if (std::ranges::find(known, name) == known.end()) {
      fault = fmt::format("unknown parameter `{}`: this route takes {}{}", name,
                          known.empty() ? "none" : "", fmt::join(known, ", "));
    } else if (std::ranges::count(request.query, name, &HttpRequest::Pair::first) > 1) {
      fault = fmt::format("the parameter `{}` is given twice", name);
    }
    if (!fault.empty()) throw HttpError(HttpStatus::kBadRequest, fault);
  }
}

}  // namespace idlegate::admin

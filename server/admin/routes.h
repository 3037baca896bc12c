// The table of routes, and how a request finds its own.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

#include "server/admin/access.h"
#include "server/admin/http_message.h"

namespace idlegate::admin {

struct Call;

struct ApiRoute {
  std::string_view method;
  std::string_view path;  // One segment may be a {name}.
  void (*handler)(const Call&);
  Audience audience = Audience::kOperator;
  std::array<std::string_view, 5> parameters{};  // Of the query. Any other is refused.
};

std::span<const ApiRoute> Routes();

struct RouteMatch {
  const ApiRoute* route = nullptr;
  std::string subject;  // What stood for the {name}, decoded.
  std::string allow;    // With no route: the methods that the path does have.
};

// HEAD finds what GET does, and so does OPTIONS for a probe.
RouteMatch FindRoute(std::string_view method, std::string_view path);

// Throws HttpError for a parameter that the route would ignore.
void CheckParameters(const ApiRoute& route, const HttpRequest& request);

}  // namespace idlegate::admin

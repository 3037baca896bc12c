#include "config/routes.h"

#include <algorithm>
#include <set>

#include "config/listener.h"
#include "config/text.h"

namespace idlegate::config {
namespace {

constexpr auto kPortKeys =
    EnumWords("name", "listen", "tls", "proxy_protocol.accept_from", "limits.connections",
              "limits.per_address", "limits.accept_rate", "limits.allow", "limits.deny",
              "websocket.forwarded_from", "websocket.health_path");

// Whether `inner` is `outer`, or lies below it.
bool IsWithin(std::string_view inner, std::string_view outer, char separator) {
  return inner.starts_with(outer) &&
         (inner.size() == outer.size() || inner[outer.size()] == separator);
}

std::string AsRouteHost(const Value& value) {
  std::string host = Lower(TextUpTo(253).read(value));
  if (host.ends_with('.')) host.pop_back();
  const std::string_view name = std::string_view(host).substr(host.starts_with("*.") ? 2 : 0);
  if (!IsWord(name, "-._") || name.starts_with('.') || name.ends_with('.') ||
      name.find("..") != kNone) {
    throw BadValue{"is not a name such as chat.example.com or *.example.com; it takes no port"};
  }
  return host;
}

std::string AsRoutePath(const Value& value) {
  std::string path = TextUpTo(1024).read(value);
  if (!path.starts_with('/')) throw BadValue{"is not a path such as /chat/"};
  if (!path.ends_with('/')) path += '/';
  if (!IsWord(path, "/-._~!$&'()+,=:@") || path.find("//") != kNone || path.find("./") != kNone ||
      path.find("/:") != kNone) {
    throw BadValue{
        "takes plain segments, such as /api/v1/: no wildcard, parameter, query, %, ; or empty one, "
        "and none "
        "that ends in a dot"};
  }
  path.pop_back();
  return path;
}

bool CoversAny(const std::vector<std::string>& patterns, std::string_view host) {
  return std::ranges::any_of(patterns, [&](std::string_view pattern) {
    return pattern.starts_with('*') ? host.ends_with(pattern.substr(1)) : pattern == host;
  });
}

bool SpeaksOnlyHttp(const ListenerConfig& route) {
  return route.protocol->opens_with_http &&
         (!route.protocol->opens_without_http || !route.match.path.empty());
}

// Every client that `later` matches is taken by `earlier`.
bool Shadows(const ListenerConfig& earlier, const ListenerConfig& later) {
  const RouteSelector& wide = earlier.match;
  const RouteSelector& narrow = later.match;
  const auto is_covered = [&](const std::string& host) { return CoversAny(wide.hosts, host); };
  const auto same_letter = [](char a, char b) { return std::tolower(a) == std::tolower(b); };
  const std::string_view start = std::string_view(narrow.path).substr(0, wide.path.size());
  if (!std::ranges::equal(start, wide.path, same_letter) || !IsWithin(narrow.path, start, '/') ||
      (!wide.alpn.empty() && wide.alpn != narrow.alpn)) {
    return false;
  }
  if (!wide.hosts.empty() &&
      (narrow.hosts.empty() || !std::ranges::all_of(narrow.hosts, is_covered))) {
    return false;
  }
  return !SpeaksOnlyHttp(earlier) ||
         (SpeaksOnlyHttp(later) && (narrow.alpn == wide.alpn || narrow.alpn == kHttpAlpn));
}

// The gateway would wait for a request from every client of `later`, which waits for its server.
bool Stalls(const ListenerConfig& earlier, const ListenerConfig& later) {
  const RouteSelector& first = earlier.match;
  const RouteSelector& second = later.match;
  const auto is_covered = [&](const std::string& host) { return CoversAny(first.hosts, host); };
  return earlier.protocol->opens_with_http && later.protocol->upstream_speaks_first &&
         first.alpn == second.alpn &&
         (first.hosts.empty() ||
          (!second.hosts.empty() && std::ranges::all_of(second.hosts, is_covered)));
}

// A client of `open` could send any request to the backend that `guarded` protects.
bool Bypasses(const ListenerConfig& open, const ListenerConfig& guarded) {
  return open.protocol->carries_anything && !open.auth && guarded.auth &&
         std::ranges::find_first_of(open.upstreams, guarded.upstreams) != open.upstreams.end();
}

}  // namespace

const Kind<std::string> kRouteHost{AsRouteHost, ShowText, kTextSchema};
const Kind<std::string> kRoutePath{AsRoutePath, ShowText, PatternSchema("^/")};

bool IsPortKey(std::string_view key) {
  return std::ranges::any_of(kPortKeys, [&](auto it) { return IsWithin(key, it, '.'); });
}

bool BearsOnPort(std::string_view key) {
  return IsPortKey(key) || IsWithin("timeouts.handshake", key, '.') ||
         std::ranges::any_of(kPortKeys, [&](auto it) { return IsWithin(it, key, '.'); });
}

void CheckRoute(const Section& section, const ListenerConfig& port) {
  const ListenerConfig& route = *port.routes.back();
  if (route.protocol == &kUnknownProtocol) return;
  if (!port.tls) section.Refuse("alpn", "needs tls on the listener");
  if (!route.protocol->opens_with_http) {
    section.Refuse("path", NoUseUnless(false, *route.protocol));
    if (!port.tls) section.Refuse("host", "needs tls on the listener, since it comes from SNI");
  }
  for (const auto& earlier : std::span(port.routes).first(port.routes.size() - 1)) {
    if (earlier->route == route.route && !route.route.empty()) {
      return section.Report("name", "two routes are called " + Quoted(route.route));
    }
    if (!section.HasFaults() && Shadows(*earlier, route)) {
      return section.Report("name", "is never reached, since the route " + Quoted(earlier->route) +
                                        " takes all its clients; put it before that one");
    }
    if (!section.HasFaults() && Stalls(*earlier, route)) {
      return section.Report("name",
                            "has clients that wait for their server, while the route " +
                                Quoted(earlier->route) +
                                " waits for their request; tell them apart by host or alpn");
    }
    if (Bypasses(*earlier, route) || Bypasses(route, *earlier)) {
      return section.Report("upstream",
                            "is also that of the route " + Quoted(earlier->route) +
                                ", and the one without auth would pass any request to it");
    }
  }
}

void ReserveHeaders(ListenerConfig& port) {
  std::set<std::string> names;
  for (const auto& route : port.routes) names.insert(Lower(route->identity.send_header));
  names.erase("");
  if (names.empty()) return;
  for (auto& route : port.routes) {
    const auto guarded = std::make_shared<ListenerConfig>(*route);
    guarded->websocket.reserved_headers.assign(names.begin(), names.end());
    route = guarded;
  }
}

void SettleAlpn(ListenerConfig& port) {
  if (!port.tls) return;
  std::vector<std::string>& names = port.tls->alpn;
  const auto offer = [&](std::string_view name) {
    if (std::ranges::count(names, name) == 0) names.emplace_back(name);
  };
  const auto has_alpn = [](const auto& route) { return !route->match.alpn.empty(); };
  port.tls->alpn_is_derived = names.empty();
  if (std::ranges::none_of(port.routes, has_alpn)) return;
  // It comes first, so that a browser does not choose an h2 that is meant for another route.
  for (const auto& route : port.routes) {
    if (route->protocol->opens_with_http && !has_alpn(route)) offer(kHttpAlpn);
  }
  for (const auto& route : port.routes) {
    if (has_alpn(route)) offer(route->match.alpn);
  }
}

}  // namespace idlegate::config

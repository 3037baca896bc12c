#include "server/routing/route_table.h"

#include <algorithm>

#include "server/protocol/http/http_head.h"

namespace idlegate {
namespace {

// The size of the prefix of `path` that has one segment more than that of `size`.
size_t NextPrefix(std::string_view path, size_t size) {
  return std::min(path.find('/', size + 1), path.size());
}

size_t PlaceIn(const auto& places, std::string_view key) {
  const auto found = places.find(key);
  return found != places.end() ? found->second : RouteTable::kNone;
}

}  // namespace

void RouteTable::Add(const ListenerConfig& route, bool unframed) {
  const size_t place = traits_.size();
  const ProtocolDescription& protocol = *route.protocol;
  const RouteSelector& match = route.match;
  traits_.push_back({protocol.opens_with_http, unframed, protocol.client_speaks_first});
  by_name_.emplace(route.route, place);
  has_hosts_ = has_hosts_ || !match.hosts.empty();
  if (protocol.opens_with_http) first_http_by_alpn_.emplace(match.alpn, place);

  const auto add_for = [&](std::string host) {
    Group& group = groups_[std::move(host)][match.alpn];
    if (!protocol.opens_with_http || (protocol.opens_without_http && match.path.empty())) {
      group.stream = std::min(group.stream, place);
    }
    if (!protocol.opens_with_http) return;
    AddPath(group.paths, match.path, place);
    AddPath(group.lower_paths, AsciiLower(match.path), place);
  };
  if (match.hosts.empty()) add_for("");
  for (const std::string& host : match.hosts) add_for(host.substr(host.starts_with('*') ? 1 : 0));
}

void RouteTable::AddPath(Paths& paths, std::string_view path, size_t route) {
  for (size_t size = 0;; size = NextPrefix(path, size)) {
    Prefix& prefix = paths[std::string(path.substr(0, size))];
    prefix.within = std::min(prefix.within, route);
    if (size != path.size()) continue;
    prefix.here = std::min(prefix.here, route);
    return;
  }
}

size_t RouteTable::FirstOnPath(const Paths& paths, std::string_view path, bool open_ended) {
  size_t first = kNone;
  for (size_t size = 0;; size = NextPrefix(path, size)) {
    const auto prefix = paths.find(path.substr(0, size));
    if (prefix == paths.end()) return first;
    first = std::min(first, prefix->second.here);
    if (size == path.size()) return open_ended ? std::min(first, prefix->second.within) : first;
  }
}

size_t RouteTable::First(std::string_view host, std::string_view alpn, bool http,
                         const auto& find) const {
  size_t first = kNone;
  const auto search = [&](std::string_view pattern) {
    const auto by_alpn = groups_.find(pattern);
    if (by_alpn == groups_.end()) return;
    const auto consider = [&](std::string_view name) {
      const auto group = by_alpn->second.find(name);
      if (group != by_alpn->second.end()) first = std::min(first, find(group->second));
    };
    if (!alpn.empty()) consider(alpn);
    if (!http || AllowsHttp(alpn)) consider("");
  };
  search("");
  if (!has_hosts_) return first;
  for (size_t from = 0; from < host.size(); from = host.find('.', from + 1)) {
    search(host.substr(from));
  }
  return first;
}

size_t RouteTable::Named(std::string_view name) const { return PlaceIn(by_name_, name); }

size_t RouteTable::ForStream(std::string_view server_name, std::string_view alpn) const {
  return First(server_name, alpn, false, [](const Group& group) { return group.stream; });
}

size_t RouteTable::ForAnyRequest(std::string_view alpn) const {
  return std::min(PlaceIn(first_http_by_alpn_, alpn),
                  AllowsHttp(alpn) ? PlaceIn(first_http_by_alpn_, "") : kNone);
}

size_t RouteTable::ForAnyPath(std::string_view host, std::string_view alpn) const {
  return ForPath(host, alpn, LenientPath{.open_ended = true});
}

size_t RouteTable::ForPath(std::string_view host, std::string_view alpn,
                           std::string_view path) const {
  return First(host, alpn, true,
               [&](const Group& group) { return FirstOnPath(group.paths, path, false); });
}

size_t RouteTable::ForPath(std::string_view host, std::string_view alpn,
                           const LenientPath& path) const {
  return First(host, alpn, true, [&](const Group& group) {
    return FirstOnPath(group.lower_paths, path.text, path.open_ended);
  });
}

}  // namespace idlegate

// Finds the first of a listener's routes that matches, in a time that does not grow with their
// number. A route is known by its place in the list.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "config/listener.h"
#include "server/protocol/http/request_target.h"

namespace idlegate {

// Host names are in lower case, with no final dot. An empty name or ALPN is one that was not given.
class RouteTable {
 public:
  // It comes after every route, so the first of two matches is the lesser.
  static constexpr size_t kNone = SIZE_MAX;

  struct Traits {
    bool reads_http = false;   // It may open with a request, and then matches by that.
    bool passes_http = false;  // It relays any bytes, so a request too.
    bool client_speaks_first = false;
  };

  // `unframed`: its protocol makes nothing of the bytes.
  void Add(const ListenerConfig& route, bool unframed);

  [[nodiscard]] size_t Named(std::string_view name) const;
  [[nodiscard]] const Traits& traits(size_t route) const { return traits_[route]; }
  [[nodiscard]] bool has_hosts() const { return has_hosts_; }

  // Among the routes that can do without HTTP.
  [[nodiscard]] size_t ForStream(std::string_view server_name, std::string_view alpn) const;

  // The rest are among those that open with HTTP.
  [[nodiscard]] size_t ForAnyRequest(std::string_view alpn) const;
  [[nodiscard]] size_t ForAnyPath(std::string_view host, std::string_view alpn) const;
  [[nodiscard]] size_t ForPath(std::string_view host, std::string_view alpn,
                               std::string_view path) const;
  [[nodiscard]] size_t ForPath(std::string_view host, std::string_view alpn,
                               const LenientPath& path) const;

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  template <typename Value>
  using Map = std::unordered_map<std::string, Value, Hash, std::equal_to<>>;

  struct Prefix {
    size_t here = kNone;    // The first route with this path.
    size_t within = kNone;  // The first with this path or a longer one.
  };
  // It has every prefix of every path, so a search ends at the first that is missing.
  using Paths = Map<Prefix>;

  // The routes of one host and ALPN.
  struct Group {
    size_t stream = kNone;
    Paths paths;
    Paths lower_paths;
  };

  static void AddPath(Paths& paths, std::string_view path, size_t route);
  static size_t FirstOnPath(const Paths& paths, std::string_view path, bool open_ended);
  // The least that `find` gives for the groups that a client is in.
  size_t First(std::string_view host, std::string_view alpn, bool http, const auto& find) const;

  // By host and then ALPN. Each is empty for any, and "*.example.com" is ".example.com".
  Map<Map<Group>> groups_;
  Map<size_t> first_http_by_alpn_;
  Map<size_t> by_name_;
  std::vector<Traits> traits_;
  bool has_hosts_ = false;
};

// A client that agreed on this may send an HTTP/1 request.
constexpr bool AllowsHttp(std::string_view alpn) { return alpn.empty() || alpn == kHttpAlpn; }

}  // namespace idlegate

#include "server/routing/route_choice.h"

#include <algorithm>
#include <utility>

#include "server/protocol/http/http_head.h"

namespace idlegate {
namespace {

constexpr size_t kNoRoute = RouteTable::kNone;
constexpr size_t kSniffSize = 64;

RouteChoice BadRequest(std::string cause, std::string_view status = "400 Bad Request") {
  return {.kind = RouteChoice::Kind::kRefusal,
          .status = status,
          .reason = CloseReason::kProtocolError,
          .cause = std::move(cause)};
}

RouteChoice Unserved(std::string_view status, std::string cause) {
  return {.kind = RouteChoice::Kind::kRefusal, .status = status, .cause = std::move(cause)};
}

// A client's own words, made fit for the log.
std::string Shown(std::string_view words) {
  constexpr size_t kLongest = 100;
  std::string text(words.substr(0, kLongest));
  std::ranges::replace_if(text, [](char byte) { return byte <= ' ' || byte > '~'; }, '?');
  return '"' + text + '"';
}

// Only the first line counts, so that a request with a faulty field is refused as a request.
bool CouldBeRequest(std::string_view start, size_t head_size) {
  start = start.substr(0, head_size != 0 ? std::min(head_size, kSniffSize) : kSniffSize);
  const size_t first_word = start.find_first_not_of("\r\n");
  if (first_word == std::string_view::npos) return head_size == 0 && start.size() < kSniffSize;
  const size_t line_end = std::min(start.find('\n', first_word), start.size() - 1);
  return HttpHead::CouldBegin(HttpHead::Kind::kRequest, start.substr(0, line_end + 1));
}

class RouteChooser {
 public:
  RouteChooser(const RouteTable& table, std::string_view health_path, const RouteQuery& query)
      : table_(table), health_path_(health_path), query_(query) {
    if (server_name_.ends_with('.')) server_name_.pop_back();
    stream_ = table.ForStream(server_name_, query.alpn);
  }

  [[nodiscard]] RouteChoice Choose() const {
    if (!NeedsBytes()) {
      if (stream_ != kNoRoute) return {RouteChoice::Kind::kStream, stream_};
      return Unserved("", "no route takes the server name " + Shown(server_name_) + " with ALPN " +
                              Shown(query_.alpn));
    }
    const std::string_view bytes = query_.bytes.substr(0, HttpHead::kMaxSize);
    const size_t head_size = HttpHead::FindEnd(bytes, query_.seen);
    if (query_.seen < kSniffSize && !CouldBeRequest(bytes, head_size)) {
      if (stream_ != kNoRoute) return {RouteChoice::Kind::kStream, stream_};
      return BadRequest("the request is not valid HTTP");
    }
    if (head_size == 0) {
      if (bytes.size() < HttpHead::kMaxSize) return {};
      return BadRequest("the request is over 32 KiB", "431 Request Header Fields Too Large");
    }
    const auto head = HttpHead::Parse(HttpHead::Kind::kRequest, bytes.substr(0, head_size));
    return head ? ForRequest(*head) : BadRequest("the request is not valid HTTP");
  }

 private:
  // Where it is false a route is chosen at once, so its server can speak first.
  [[nodiscard]] bool NeedsBytes() const {
    const bool may_be_check = !health_path_.empty() && AllowsHttp(query_.alpn);
    if (stream_ == kNoRoute) return may_be_check || table_.ForAnyRequest(query_.alpn) != kNoRoute;
    const RouteTable::Traits& traits = table_.traits(stream_);
    if (traits.reads_http || (may_be_check && traits.client_speaks_first)) return true;
    // A request whose Host led elsewhere than its SNI would be refused.
    return (server_name_.empty() ? table_.ForAnyRequest(query_.alpn)
                                 : table_.ForAnyPath(server_name_, query_.alpn)) < stream_;
  }

  [[nodiscard]] RouteChoice ForRequest(const HttpHead& request) const {
    const std::string_view path = request.Path();
    if (!health_path_.empty() && path == health_path_ && !request.Lists("Upgrade", "websocket")) {
      return {RouteChoice::Kind::kHealthCheck};
    }
    // A backend would take the host of an absolute target in place of Host.
    if (!path.starts_with('/')) return BadRequest("the request's target is not a path");
    // A backend may join Host and the target into one URL, so a Host could bring its own path.
    const std::optional<std::string> host = table_.has_hosts() || request.Count("Host") != 0
                                                ? HostName(request.Only("Host").value_or(""))
                                                : "";
    if (!host) return BadRequest("the request needs one valid Host");
    const std::optional<LenientPath> lenient = LenientPath::Read(path);
    if (!lenient) return BadRequest("the path has a dot segment");

    const size_t route = First(*host, path);
    if (First(*host, *lenient) != route) {
      return BadRequest("the path could be read as another route's");
    }
    const size_t by_sni = server_name_.empty() ? kNoRoute : First(server_name_, path);
    if (by_sni != kNoRoute && by_sni != route) {
      return Unserved("421 Misdirected Request", "Host and SNI lead to different routes");
    }
    if (route != kNoRoute) {
      if (table_.traits(route).reads_http) return {RouteChoice::Kind::kRequest, route};
      if (table_.traits(route).passes_http) return {RouteChoice::Kind::kStream, route};
    }
    return Unserved("404 Not Found", "no route takes " + Shown(*host + std::string(path)));
  }

  // A route that never reads a request keeps its place in the order.
  [[nodiscard]] size_t First(std::string_view host, const auto& path) const {
    const bool keeps_place = stream_ != kNoRoute && !table_.traits(stream_).reads_http;
    return std::min(table_.ForPath(host, query_.alpn, path), keeps_place ? stream_ : kNoRoute);
  }

  const RouteTable& table_;
  const std::string_view health_path_;
  const RouteQuery& query_;
  std::string server_name_ = AsciiLower(query_.server_name);
  size_t stream_ = kNoRoute;  // Its route if it speaks no HTTP.
};

}  // namespace

RouteChoice ChooseRoute(const RouteTable& table, std::string_view health_path,
                        const RouteQuery& query) {
  return RouteChooser(table, health_path, query).Choose();
}

}  // namespace idlegate

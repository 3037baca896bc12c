#include "server/protocol/websocket/plain_request.h"

#include "config/text.h"
#include "server/protocol/framing.h"
#include "server/protocol/http/request_target.h"
#include "server/protocol/websocket/upgrade.h"

namespace idlegate {

bool AllowsPlainRequest(const std::optional<Regex>& paths, const HttpHead& request) {
  if (!paths) return true;
  // A backend could take any other spelling for a path that the regex does not allow.
  const std::string_view path = request.Path();
  return config::IsWord(path, "/-._~") && path.find("/.") == std::string_view::npos &&
         !path.starts_with("//") && paths->Matches(path);
}

std::optional<Opening> FindAmbiguity(const HttpHead& request) {
  const auto refuse = [](std::string_view cause) {
    return RefuseUpgrade("400 Bad Request", cause);
  };
  if (request.method == "CONNECT" || request.method == "TRACE") {
    return RefuseUpgrade("501 Not Implemented", "CONNECT and TRACE are not relayed");
  }
  if (!request.is_1_x) return refuse("the request is not HTTP/1");
  if (!request.target.starts_with('/')) return refuse("the request's target is not a path");
  if (request.Count("Host") != 0 && !HostName(request.Only("Host").value_or(""))) {
    return refuse("the request needs one valid Host");
  }
  // An upstream may upgrade on a looser reading of this header than ours.
  if (request.Count("Sec-WebSocket-Key") + request.Count("Sec-WebSocket-Key1") != 0) {
    return refuse("the request has a WebSocket key, but is not an upgrade");
  }
  if (request.Count("Transfer-Encoding") == 0) return std::nullopt;
  if (request.is_1_1 && request.chunked && !request.content_length &&
      AsciiLower(request.Only("Transfer-Encoding").value_or("")) == "chunked") {
    return std::nullopt;
  }
  return refuse("Transfer-Encoding may only be chunked, in HTTP/1.1 and with no Content-Length");
}

Opening JudgePlainResponse(const ListenerConfig& config, const HttpHead& response) {
  if (response.status == 101) return Malformed("the upstream switched protocols unasked");
  if (response.is_interim()) {
    return {.status = Opening::Status::kPass, .to_client = response.Without({}).append("\r\n")};
  }
  std::vector<std::string_view> removed{"Connection", "Keep-Alive"};
  if (config.identity.from == IdentitySource::kResponseHeader) {
    removed.emplace_back(config.identity.name);
  }
  return {.status = Opening::Status::kRefused,
          .reason = CloseReason::kDenied,
          .to_client = response.Without(removed).append("Connection: close\r\n\r\n")};
}

}  // namespace idlegate

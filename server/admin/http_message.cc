#include "server/admin/http_message.h"

#include <microhttpd.h>

namespace idlegate::admin {

std::optional<std::string> HttpRequest::Parameter(std::string_view name) const {
  for (const auto& [key, value] : query) {
    if (key == name) return value;
  }
  return std::nullopt;
}

std::optional<std::string> HttpRequest::FilledParameter(std::string_view name) const {
  auto value = Parameter(name);
  return value == "" ? std::nullopt : value;
}

HttpResponse JsonResponse(std::string json, HttpStatus status) {
  json += '\n';
  return {.status = status, .body = std::move(json)};
}

HttpResponse ErrorResponse(HttpStatus status, std::string_view cause) {
  return FieldResponse("error", cause, status);
}

std::string PercentDecode(std::string_view text) {
  std::string decoded(text);
  decoded.resize(MHD_http_unescape(decoded.data()));
  return decoded;
}

}  // namespace idlegate::admin

// Requests and answers as the routes see them, free of the HTTP library.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/events/json_writer.h"

namespace idlegate::admin {

enum class HttpStatus : unsigned {
  kOk = 200,
  kBadRequest = 400,
  kUnauthorized = 401,
  kForbidden = 403,
  kNotFound = 404,
  kMethodNotAllowed = 405,
  kConflict = 409,
  kTooLarge = 413,
  kUnprocessable = 422,
  kTooManyRequests = 429,
  kInternalError = 500,
  kUnavailable = 503,
};

struct HttpRequest {
  using Pair = std::pair<std::string, std::string>;

  [[nodiscard]] std::optional<std::string> Parameter(std::string_view name) const;
  // Likewise, but an empty value counts as none, as in a form with a field left blank.
  [[nodiscard]] std::optional<std::string> FilledParameter(std::string_view name) const;

  std::string method;
  std::string path;         // As sent.
  std::vector<Pair> query;  // Decoded.
  std::optional<std::string> host;
  std::optional<std::string> origin;
  std::optional<std::string> authorization;
  std::optional<std::string> last_event_id;
  std::string body;
};

// A body that is made while it is sent, and no faster than its reader takes it.
class BodyStream {
 public:
  virtual ~BodyStream() = default;

  // How much of `into` it filled, or nothing at the end. After 0 it is not asked until wake().
  virtual std::optional<size_t> Read(std::span<char> into) = 0;

  // Set by the connection that sends it.
  std::function<void()> wake = [] {};
};

struct HttpResponse {
  HttpStatus status = HttpStatus::kOk;
  std::string body;
  const char* content_type = "application/json";
  std::string allow;                   // Of kMethodNotAllowed.
  std::shared_ptr<BodyStream> stream;  // In place of `body`.
};

// Adds a newline, for the terminal's sake.
HttpResponse JsonResponse(std::string json, HttpStatus status = HttpStatus::kOk);

// {"key": value}
template <typename T>
HttpResponse FieldResponse(std::string_view key, const T& value,
                           HttpStatus status = HttpStatus::kOk) {
  std::string json;
  JsonWriter(json).Object().Field(key, value).End();
  return JsonResponse(std::move(json), status);
}

// {"error": cause}
HttpResponse ErrorResponse(HttpStatus status, std::string_view cause);

// Thrown to answer with an ErrorResponse().
class HttpError : public std::runtime_error {
 public:
  HttpError(HttpStatus status, const std::string& cause)
      : std::runtime_error(cause), status_(status) {}

  [[nodiscard]] HttpStatus status() const { return status_; }

 private:
  HttpStatus status_;
};

// Call it at once or later. It does nothing once the request has been answered or has gone.
using Respond = std::function<void(HttpResponse)>;

class HttpHandler {
 public:
  // Sees a request before its body is read, and may refuse it.
  virtual std::optional<HttpResponse> Screen(const HttpRequest& request) = 0;
  // May throw HttpError.
  virtual void Handle(const HttpRequest& request, const Respond& respond) = 0;

 protected:
  ~HttpHandler() = default;
};

std::string PercentDecode(std::string_view text);

}  // namespace idlegate::admin

#include "server/admin/http_connection.h"

#include <microhttpd.h>
#include <sys/socket.h>

#include <cstdlib>
#include <utility>

#include "server/net/socket_options.h"

namespace idlegate::admin {
namespace {

constexpr std::chrono::seconds kRequestTime{10};
constexpr std::chrono::seconds kAnswerTime{30};
// Not a usual scrape interval, or the close would race with each scrape.
constexpr std::chrono::seconds kKeepAliveTime{75};
constexpr std::chrono::minutes kStreamStallTime{5};

constexpr size_t kStreamBlock = size_t{16} << 10;
// Left alone, the kernel would hold megabytes for each reader that has stopped.
constexpr int kStreamSendBuffer = 128 << 10;

constexpr const char* kContentSecurityPolicy =
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

HttpResponse BodyTooLarge() {
  return ErrorResponse(HttpStatus::kTooLarge, "the body is larger than 1 MiB");
}

std::optional<std::string> HeaderOf(MHD_Connection* connection, const char* name) {
  const char* value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

MHD_Result AddParameter(void* request, MHD_ValueKind, const char* key, const char* value) {
  if (*key != '\0') {
    static_cast<HttpRequest*>(request)->query.emplace_back(
        PercentDecode(key), PercentDecode(value != nullptr ? value : ""));
  }
  return MHD_YES;
}

MHD_Response* ResponseWithBody(std::string body) {
  auto* kept = new std::string(std::move(body));
  return MHD_create_response_from_buffer_with_free_callback_cls(
      kept->size(), kept->data(), [](void* text) { delete static_cast<std::string*>(text); }, kept);
}

}  // namespace

HttpConnection::HttpConnection(HttpContext& context, MHD_Connection* connection)
    : context_(context),
      connection_(connection),
      fd_(MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd),
      deadline_(context.loop, [this] { OnDeadline(); }) {
  Enter(Phase::kNew, kRequestTime);
}

bool HttpConnection::OnRequest(std::string_view method, std::string_view path,
                               std::string_view piece) {
  if (phase_ == Phase::kNew || phase_ == Phase::kKeptAlive) return Begin(method, path);
  if (phase_ == Phase::kReceiving) {
    if (!piece.empty()) {
      Receive(piece);
      return true;
    }
    if (body_too_large_) return Send(BodyTooLarge());
    Dispatch();
  }
  if (phase_ != Phase::kHandling) return false;
  if (answer_->has_value()) return Send(std::move(**answer_));
  Suspend();
  return true;
}

void HttpConnection::OnRequestEnded() {
  if (stream_) context_.loop.Unwatch(fd_);
  stream_ = nullptr;
  answer_ = nullptr;
  request_ = {};
  if (phase_ != Phase::kCut) Enter(Phase::kKeptAlive, kKeepAliveTime);
}

void HttpConnection::Cut() {
  phase_ = Phase::kCut;
  deadline_.Cancel();
  context_.loop.Unwatch(fd_);
  shutdown(fd_, SHUT_RDWR);
  Resume();
}

TimePoint HttpConnection::waiting_since() const {
  return phase_ <= Phase::kReceiving ? phase_started_ : kNever;
}

void HttpConnection::Enter(Phase phase, Duration limit) {
  phase_ = phase;
  phase_started_ = context_.loop.Now();
  deadline_.SetIn(limit);
}

void HttpConnection::OnDeadline() {
  if (phase_ != Phase::kKeptAlive) ++context_.stats.timed_out;
  if (phase_ != Phase::kHandling) return Cut();
  *answer_ = ErrorResponse(HttpStatus::kUnavailable,
                           "no answer within 30 s; the request may still take effect");
  Resume();
}

bool HttpConnection::Begin(std::string_view method, std::string_view path) {
  // A first request is timed from the accept, headers and body together.
  if (phase_ == Phase::kKeptAlive) Enter(Phase::kReceiving, kRequestTime);
  phase_ = Phase::kReceiving;
  body_too_large_ = false;
  request_ = {.method = std::string(method),
              .path = std::string(path),
              .host = HeaderOf(connection_, MHD_HTTP_HEADER_HOST),
              .origin = HeaderOf(connection_, MHD_HTTP_HEADER_ORIGIN),
              .authorization = HeaderOf(connection_, MHD_HTTP_HEADER_AUTHORIZATION),
              .last_event_id = HeaderOf(connection_, "Last-Event-ID")};
  MHD_get_connection_values(connection_, MHD_GET_ARGUMENT_KIND, AddParameter, &request_);

  if (auto refusal = context_.handler.Screen(request_)) return Send(std::move(*refusal));
  const auto length = HeaderOf(connection_, MHD_HTTP_HEADER_CONTENT_LENGTH);
  if (length && std::strtoull(length->c_str(), nullptr, 10) > kMaxBody) return Send(BodyTooLarge());
  return true;
}

void HttpConnection::Receive(std::string_view piece) {
  // Some of these need no token, and none has a use for a body.
  if (request_.method == "GET" || request_.method == "HEAD") return;
  // The library takes no answer in the middle of a chunked body, so the rest is passed over.
  body_too_large_ |= request_.body.size() + piece.size() > kMaxBody;
  if (!body_too_large_) request_.body += piece;
}

void HttpConnection::Dispatch() {
  Enter(Phase::kHandling, kAnswerTime);
  answer_ = std::make_shared<std::optional<HttpResponse>>();
  const Respond respond = [this, wanted = std::weak_ptr(answer_)](HttpResponse response) {
    const auto answer = wanted.lock();
    if (!answer || answer->has_value()) return;
    *answer = std::move(response);
    Resume();
  };
  try {
    context_.handler.Handle(request_, respond);
  } catch (const HttpError& error) {
    respond(ErrorResponse(error.status(), error.what()));
  } catch (const std::exception& error) {
    respond(ErrorResponse(HttpStatus::kInternalError, error.what()));
  }
}

bool HttpConnection::Send(HttpResponse response) {
  MHD_Response* reply = nullptr;
  if (response.stream) {
    StartStream(response.stream);
    const auto read = [](void* self, uint64_t, char* into, size_t size) {
      return static_cast<HttpConnection*>(self)->ReadStream({into, size});
    };
    reply = MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, kStreamBlock, read, this, nullptr);
  } else {
    Enter(Phase::kSending, kAnswerTime);
    reply = ResponseWithBody(std::move(response.body));
  }
  if (reply == nullptr) return false;

  const auto add = [&](const char* name, const char* value) {
    MHD_add_response_header(reply, name, value);
  };
  add("Content-Type", response.content_type);
  add("Cache-Control", "no-store");
  add("X-Content-Type-Options", "nosniff");
  add("Content-Security-Policy", kContentSecurityPolicy);
  if (response.stream) add("X-Accel-Buffering", "no");
  if (response.status == HttpStatus::kUnauthorized) add("WWW-Authenticate", "Bearer");
  if (!response.allow.empty()) add("Allow", response.allow.c_str());
  if (context_.finishing || response.stream) add("Connection", "close");

  const auto status = static_cast<unsigned>(response.status);
  ++context_.stats.answers[status / 100 - 2];
  const bool queued = MHD_queue_response(connection_, status, reply) == MHD_YES;
  MHD_destroy_response(reply);
  return queued;
}

void HttpConnection::StartStream(std::shared_ptr<BodyStream> stream) {
  Enter(Phase::kStreaming, kStreamStallTime);
  stream_ = std::move(stream);
  stream_->wake = [this] { Resume(); };
  SetOption(fd_, SOL_SOCKET, SO_SNDBUF, kStreamSendBuffer);
  // The library does not watch a suspended connection, and would miss that its reader has left.
  context_.loop.Watch(fd_, EPOLLRDHUP, [this](uint32_t) { Cut(); });
}

ssize_t HttpConnection::ReadStream(std::span<char> into) {
  if (phase_ == Phase::kCut) return MHD_CONTENT_READER_END_WITH_ERROR;
  deadline_.SetIn(kStreamStallTime);
  const auto size = stream_->Read(into);
  if (!size) return MHD_CONTENT_READER_END_OF_STREAM;
  if (*size == 0) Suspend();
  return static_cast<ssize_t>(*size);
}

void HttpConnection::Suspend() {
  if (!std::exchange(suspended_, true)) MHD_suspend_connection(connection_);
}

void HttpConnection::Resume() {
  if (!std::exchange(suspended_, false)) return;
  MHD_resume_connection(connection_);
  context_.run_soon();
}

}  // namespace idlegate::admin

// One admin connection: gathers a request, waits for its answer, and holds each step to a deadline.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "server/admin/http_message.h"
#include "server/admin/http_stats.h"
#include "server/net/alarm.h"

struct MHD_Connection;

namespace idlegate::admin {

// What a server's connections share.
struct HttpContext {
  EventLoop& loop;
  HttpHandler& handler;
  std::function<void()> run_soon;  // Lets the library do its next step.
  HttpStats stats{};
  bool finishing = false;
};

class HttpConnection {
 public:
  static constexpr size_t kMaxBody = size_t{1} << 20;

  HttpConnection(HttpContext& context, MHD_Connection* connection);

  // The library calls this with the headers, with each piece of the body, and then with no piece
  // until it has an answer. Returns false to close.
  bool OnRequest(std::string_view method, std::string_view path, std::string_view piece);
  void OnRequestEnded();

  // Makes the library close the connection at its next run.
  void Cut();

  [[nodiscard]] bool between_requests() const { return phase_ == Phase::kKeptAlive; }
  // Since when it has waited for its client to make or finish a request; kNever if it does not.
  [[nodiscard]] TimePoint waiting_since() const;

 private:
  enum class Phase : uint8_t {
    kNew,
    kKeptAlive,
    kReceiving,
    kHandling,
    kSending,
    kStreaming,
    kCut
  };

  void Enter(Phase phase, Duration limit);
  void OnDeadline();
  bool Begin(std::string_view method, std::string_view path);
  void Receive(std::string_view piece);
  void Dispatch();
  bool Send(HttpResponse response);
  void StartStream(std::shared_ptr<BodyStream> stream);
  ssize_t ReadStream(std::span<char> into);
  void Suspend();
  void Resume();

  HttpContext& context_;
  MHD_Connection* connection_;
  int fd_;
  Phase phase_ = Phase::kNew;
  TimePoint phase_started_;
  Alarm deadline_;
  bool suspended_ = false;
  HttpRequest request_;
  bool body_too_large_ = false;
  // Lives as long as the request wants an answer, so that a late one finds it gone.
  std::shared_ptr<std::optional<HttpResponse>> answer_;
  std::shared_ptr<BodyStream> stream_;
};

}  // namespace idlegate::admin

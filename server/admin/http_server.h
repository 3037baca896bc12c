// Runs libmicrohttpd on an event loop, with no thread and no polling of its own.
#pragma once

#include <functional>
#include <memory>
#include <unordered_map>

#include "server/admin/http_connection.h"
#include "server/net/alarm.h"

struct MHD_Daemon;

namespace idlegate::admin {

// It accepts for itself, because the library would shut down a socket that a successor shares.
class HttpServer {
 public:
  static constexpr size_t kMaxConnections = 128;

  HttpServer(EventLoop& loop, int listener, HttpHandler& handler);
  ~HttpServer();

  void StartAccepting();
  void StopAccepting();
  // Calls `done` once every connection has had its answer, or after a second.
  void Finish(std::function<void()> done);

  [[nodiscard]] const HttpStats& stats() const { return context_.stats; }

 private:
  friend struct HttpCallbacks;

  void Accept();
  bool MakeRoom();
  void Run();
  void RunSoon();
  void CutAll();
  void ReportFinished();

  int listener_;
  Alarm accept_again_;
  Alarm finish_deadline_;
  HttpContext context_;
  std::unordered_map<MHD_Connection*, HttpConnection> connections_;
  std::function<void()> on_finished_;
  // Shared with the posted task, which may run after the server has gone.
  std::shared_ptr<bool> run_posted_ = std::make_shared<bool>(false);
  MHD_Daemon* daemon_ = nullptr;
  int epoll_fd_ = -1;
};

}  // namespace idlegate::admin

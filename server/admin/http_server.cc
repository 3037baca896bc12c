#include "server/admin/http_server.h"

#include <microhttpd.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

namespace idlegate::admin {
namespace {

// Holds a request's line and headers, and so limits them.
constexpr size_t kConnectionMemory = size_t{32} << 10;
constexpr std::chrono::milliseconds kAcceptPause{100};
constexpr std::chrono::seconds kFinishTime{1};

}  // namespace

struct HttpCallbacks {
  static HttpServer& Server(void* server) { return *static_cast<HttpServer*>(server); }

  static void OnConnection(void* self, MHD_Connection* connection, void**,
                           MHD_ConnectionNotificationCode code) {
    HttpServer& server = Server(self);
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
      server.connections_.try_emplace(connection, server.context_, connection);
    } else {
      server.connections_.erase(connection);
    }
    server.context_.stats.connections = server.connections_.size();
  }

  static MHD_Result OnRequest(void* self, MHD_Connection* connection, const char* path,
                              const char* method, const char*, const char* piece,
                              size_t* piece_size, void**) {
    const std::string_view taken(piece, std::exchange(*piece_size, 0));
    return Server(self).connections_.at(connection).OnRequest(method, path, taken) ? MHD_YES
                                                                                   : MHD_NO;
  }

  static void OnRequestEnded(void* self, MHD_Connection* connection, void**,
                             MHD_RequestTerminationCode) {
    Server(self).connections_.at(connection).OnRequestEnded();
  }

  // An identity may hold a slash or a NUL, so a path is decoded only after it has been split.
  static size_t LeaveEncoded(void*, MHD_Connection*, char* text) { return std::strlen(text); }
};

HttpServer::HttpServer(EventLoop& loop, int listener, HttpHandler& handler)
    : listener_(listener),
      accept_again_(loop, [this] { StartAccepting(); }),
      finish_deadline_(loop, [this] { ReportFinished(); }),
      context_{loop, handler, [this] { RunSoon(); }} {
  // clang-format off
  daemon_ = MHD_start_daemon(
      MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME, 0, nullptr, nullptr,
      &HttpCallbacks::OnRequest, this,
      MHD_OPTION_NOTIFY_CONNECTION, &HttpCallbacks::OnConnection, this,
      MHD_OPTION_NOTIFY_COMPLETED, &HttpCallbacks::OnRequestEnded, this,
      MHD_OPTION_UNESCAPE_CALLBACK, &HttpCallbacks::LeaveEncoded, nullptr,
      MHD_OPTION_CONNECTION_MEMORY_LIMIT, kConnectionMemory,
      MHD_OPTION_END);
  // clang-format on
  if (daemon_ == nullptr) {
    throw std::runtime_error(std::string("cannot start the admin API: ") + std::strerror(errno));
  }
  epoll_fd_ = MHD_get_daemon_info(daemon_, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
  loop.Watch(epoll_fd_, EPOLLIN, [this](uint32_t) { Run(); });
}

HttpServer::~HttpServer() {
  StopAccepting();
  CutAll();  // The library aborts if it is stopped with a connection suspended.
  context_.loop.Unwatch(epoll_fd_);
  MHD_stop_daemon(daemon_);
}

void HttpServer::StartAccepting() {
  if (!context_.finishing) context_.loop.Watch(listener_, EPOLLIN, [this](uint32_t) { Accept(); });
}

void HttpServer::StopAccepting() {
  accept_again_.Cancel();
  context_.loop.Unwatch(listener_);
}

void HttpServer::Finish(std::function<void()> done) {
  StopAccepting();
  listener_ = -1;  // Its owner may close it now, and the number be used again.
  context_.finishing = true;
  on_finished_ = std::move(done);
  finish_deadline_.SetIn(kFinishTime);
  RunSoon();
}

void HttpServer::Accept() {
  Address peer;
  const int fd = context_.loop.kernel().Accept(listener_, peer);
  if (fd == -EMFILE || fd == -ENFILE || fd == -ENOBUFS || fd == -ENOMEM) {
    // The connection stays queued, and would wake the loop without end.
    StopAccepting();
    return accept_again_.SetIn(kAcceptPause);
  }
  if (fd < 0) return;
  if (connections_.size() >= kMaxConnections && !MakeRoom()) {
    return context_.loop.kernel().Close(fd);
  }
  sockaddr_storage address;
  const unsigned size = peer.ToSockaddr(address);
  MHD_add_connection(daemon_, fd, reinterpret_cast<sockaddr*>(&address), size);
  Run();
}

// Connections that say nothing must not keep a health check out.
bool HttpServer::MakeRoom() {
  ++context_.stats.crowded_out;
  const auto waiting_since = [](const auto& entry) { return entry.second.waiting_since(); };
  auto& longest = *std::ranges::min_element(connections_, {}, waiting_since);
  if (waiting_since(longest) == kNever) return false;
  longest.second.Cut();
  return true;
}

void HttpServer::Run() {
  MHD_run(daemon_);
  // The library has no timeouts here, so it asks for a run only when it has work left.
  if (MHD_UNSIGNED_LONG_LONG wait = 0; MHD_get_timeout(daemon_, &wait) == MHD_YES) RunSoon();
  if (!context_.finishing) return;
  for (auto& [key, connection] : connections_) {
    if (connection.between_requests()) connection.Cut();
  }
  if (connections_.empty()) ReportFinished();
}

// Not by a timer, which would add up to a millisecond to each of a request's steps.
void HttpServer::RunSoon() {
  if (std::exchange(*run_posted_, true)) return;
  context_.loop.Post([this, alive = std::weak_ptr(run_posted_)] {
    if (alive.expired()) return;
    *run_posted_ = false;
    Run();
  });
}

void HttpServer::CutAll() {
  for (auto& [key, connection] : connections_) connection.Cut();
}

void HttpServer::ReportFinished() {
  finish_deadline_.Cancel();
  CutAll();
  if (on_finished_) std::exchange(on_finished_, nullptr)();
}

}  // namespace idlegate::admin

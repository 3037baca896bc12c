#include "tests/bench/load/backend.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>

namespace idlegate::bench {

class Backend::Connection final : public Link {
 public:
  Connection(Backend& backend, UniqueFd fd)
      : Link(backend.poller_, std::move(fd), nullptr), backend_(backend) {}

 private:
  void OnBytes(std::string_view bytes) override {
    const Script& script = backend_.script_;
    if (welcome_.empty()) {
      greeting_ += bytes;
      if (!script.IsWhole(greeting_)) return;
      welcome_ = script.Welcome(greeting_);
      Send(welcome_);
      return;
    }
    while (!bytes.empty()) {
      if (missing_ == 0) {
        is_message_ = bytes.front() == script.message().request.front();
        // Anything else is a protocol's goodbye.
        if (!is_message_ && bytes.front() != script.heartbeat().request.front()) return;
        missing_ = exchange().request.size();
      }
      const size_t taken = std::min(missing_, bytes.size());
      bytes.remove_prefix(taken);
      missing_ -= taken;
      if (missing_ > 0) return;
      if (is_message_) ++backend_.messages_;
      if (backend_.answers_) Send(exchange().reply);
    }
  }

  void OnEnd() override {
    --backend_.open_;
    backend_.last_end_ = Clock::now();
    if (backend_.closes_) Close();
  }

  [[nodiscard]] const Exchange& exchange() const {
    return is_message_ ? backend_.script_.message() : backend_.script_.heartbeat();
  }

  Backend& backend_;
  std::string greeting_;
  std::string welcome_;
  bool is_message_ = false;
  size_t missing_ = 0;  // Of the request that is arriving.
};

Backend::Backend(Poller& poller, const Script& script)
    : poller_(poller),
      script_(script),
      listener_(Check(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket")) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  Check(bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), size), "bind");
  Check(listen(listener_.get(), SOMAXCONN), "listen");
  Check(getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&address), &size), "getsockname");
  port_ = ntohs(address.sin_port);
  poller.Watch(listener_.get(), *this);
}

Backend::~Backend() = default;

void Backend::OnReady(uint32_t /*events*/) {
  while (true) {
    const int fd = accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK);
    if (fd < 0 && errno == EAGAIN) return;
    connections_.push_back(std::make_unique<Connection>(*this, UniqueFd(Check(fd, "accept"))));
    ++open_;
  }
}

}  // namespace idlegate::bench

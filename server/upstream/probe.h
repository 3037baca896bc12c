// One look at a backend: a connection as a session would make it, and perhaps an HTTP GET.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "server/net/alarm.h"
#include "server/transport/tls_channel.h"
#include "server/upstream/upstream_pool.h"

namespace idlegate {

// Destroying it cancels it.
class Probe {
 public:
  struct Plan {
    UpstreamPool::Target target;
    ProxyVersion proxy_header = ProxyVersion::kOff;
    std::shared_ptr<const TlsContext> tls;
    std::string path;  // Empty: no request.
    int first_bad_status = 400;
    Duration timeout{};
  };

  // `done` runs once, from a timer, with why it failed or with nothing. It may destroy the probe.
  Probe(EventLoop& loop, Plan plan, std::function<void(std::string failure)> done);
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;
  ~Probe();

 private:
  void OnEvent();
  void Connected();
  void Take(std::string_view bytes);
  void Ask();
  void Write(std::string_view bytes) const;
  void End(std::string failure);

  EventLoop& loop_;
  Plan plan_;
  int fd_;
  bool connected_ = false;
  bool ended_ = false;
  std::unique_ptr<TlsChannel> tls_;
  std::string answer_;
  std::string failure_ = "no answer within timeouts.connect";
  Alarm end_;
};

}  // namespace idlegate

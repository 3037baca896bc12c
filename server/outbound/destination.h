// What a new connection to one service needs: its current addresses and TLS files.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "server/outbound/client_tls.h"
#include "server/outbound/curl_driver.h"
#include "server/outbound/name_watch.h"
#include "server/outbound/service_url.h"

namespace idlegate {

// libcurl is given both. Left to itself it would keep an address for a minute, start a thread for
// each connection's lookup, and parse every authority again for each.
class Destination {
 public:
  Destination(EventLoop& loop, ServiceUrl url, const ClientTlsConfig& tls,
              std::function<void(bool moved)> on_lookup);

  // False until the first lookup has ended.
  [[nodiscard]] bool ready() const { return !name_ || name_->looked_up(); }
  // Whether a connection to this IP address is still one to the service.
  [[nodiscard]] bool IsAt(const std::string& address) const;
  // Needs ready(). Throws std::runtime_error with the cause if no connection can be made.
  [[nodiscard]] Transfer::Target Target();

 private:
  EventLoop& loop_;
  ServiceUrl url_;
  ClientTls tls_;
  std::optional<NameWatch> name_;
};

}  // namespace idlegate

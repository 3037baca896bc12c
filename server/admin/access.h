// Decides who may use which route.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "server/admin/http_message.h"

namespace idlegate::admin {

enum class Audience : uint8_t {
  kProbe,     // Liveness and readiness.
  kScraper,   // Metrics.
  kBrowser,   // The page's static files, which hold no data.
  kSender,    // The routes that send to clients.
  kOperator,  // Everything else.
};

struct AccessPolicy {
  // The answer for a request that may not pass.
  [[nodiscard]] std::optional<HttpResponse> Refusal(const HttpRequest& request,
                                                    Audience audience) const;

  std::string token;  // Empty: none.
  bool bound_to_loopback = false;
  std::string send_token;  // Empty: none.
};

}  // namespace idlegate::admin

#include "server/app/service_check.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stdexcept>
#include <vector>

#include "server/outbound/client_tls.h"
#include "server/outbound/service_url.h"

namespace idlegate {

void CheckServices(const Config& config, const std::string& config_path) {
  std::vector<std::string> faults;
  const auto check = [&](std::string_view section, const auto& service) {
    if (!service) return;
    std::string_view key = "url";
    try {
      const bool tls = ServiceUrl::Parse(service->url).tls;
      key = "tls";
      if (tls) ClientTls::Check(service->tls);
    } catch (const std::runtime_error& error) {
      faults.push_back(fmt::format("{}: {}.{}: {}", config_path, section, key, error.what()));
    }
  };
  check("events.webhook", config.events.webhook);
  check("events.redis", config.events.redis);
  for (size_t i = 0; i < config.listeners.size(); ++i) {
    check(fmt::format("listeners[{}].auth", i), config.listeners[i]->auth);
    const auto& routes = config.listeners[i]->routes;
    for (size_t j = 0; j < routes.size(); ++j) {
      check(fmt::format("listeners[{}].routes[{}].auth", i, j), routes[j]->auth);
    }
  }
  if (!faults.empty()) throw std::runtime_error(fmt::format("{}", fmt::join(faults, "\n")));
}

}  // namespace idlegate

// The rules between the keys of the process.
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "config/config.h"

namespace idlegate::config {
namespace {

std::string HostName() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace

void SettleProcess(const Section& section, Config& config) {
  if (config.node.empty()) config.node = HostName();
  if (config.batch_delay > std::chrono::seconds(1)) {
    section.Report("batch_delay", "must be at most 1s, since it delays every answer");
  }
  if (config.handoff.size() >= sizeof(sockaddr_un::sun_path)) {
    section.Report("handoff", "the full path of a Unix socket holds at most 107 bytes");
  }
}

void CheckAdmin(const Section& section, const AdminConfig& admin) {
  section.CheckValue("send_token", [&] {
    if (admin.send_token != admin.token) return;
    throw BadValue{"must differ from admin.token, which allows more"};
  });
}

void SettleEvents(const Section& section, EventsConfig& events) {
  bool is_chosen = false;
  section.Within("stdout", [&](const Section& out) {
    is_chosen = out.Has("types") && !out.IsFaulty("types");
  });
  const bool posted = events.webhook && events.webhook->types.Has(EventType::kMessage);
  if (!is_chosen && (posted || events.redis)) events.stdout_types.Remove(EventType::kMessage);
}

void CheckClientTls(const Section& section, const std::string& url, const ClientTlsConfig& tls) {
  if (tls != ClientTlsConfig{} && (url.starts_with("http:") || url.starts_with("redis:"))) {
    section.Report("tls", "has no use unless the url starts with https:// or rediss://");
  }
}

// Whether a restart may lose messages is too weighty a choice for a default.
void RequireStateForMessages(const Section& section, const Config& config) {
  const bool publishes = config.Publishes();
  if (!publishes || section.Has("state") || (!config.events.webhook && !config.events.redis))
    return;
  section.Report(
      "state",
      "missing; messages wait here for the webhook or Redis, so write a directory such as "
      "state: /var/lib/idlegate to keep them across a restart, or state: off to keep them "
      "in memory only");
}

}  // namespace idlegate::config

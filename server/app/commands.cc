#include "server/app/commands.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <system_error>

#include "config/load.h"
#include "config/presets.h"
#include "server/app/gateway.h"
#include "server/app/logging.h"
#include "server/app/service_check.h"
#include "server/app/signals.h"
#include "server/net/background.h"
#include "server/protocol/protocol.h"
#include "server/protocol/protocols.h"
#include "server/transport/tls.h"

namespace idlegate {
namespace {

// Many routes may share one `upstream_tls`, which can take 50 ms to load. `sound` has those that
// did.
void CheckCertificates(std::vector<std::string>& warnings, std::vector<UpstreamTlsConfig>& sound,
                       const ListenerConfig& listener, const ReportFault& report) {
  const auto load = [&](std::string_view key, const auto& make_context) {
    try {
      for (const std::string& warning : make_context()->ExpiryWarnings()) {
        warnings.push_back(fmt::format("{}: {}: {}", listener.label(), key, warning));
      }
    } catch (const std::runtime_error& error) {
      report(key, error.what());
    }
  };
  if (listener.tls && listener.route.empty()) {
    load("tls", [&] { return TlsContext::ForClients(*listener.tls, TlsContext::NewTicketKeys()); });
  }
  if (listener.upstream_tls && std::ranges::count(sound, *listener.upstream_tls) == 0) {
    load("upstream_tls", [&] {
      auto context = TlsContext::ForUpstreams(*listener.upstream_tls);
      sound.push_back(*listener.upstream_tls);
      return context;
    });
  }
}

// Only the protocol's own framer can tell whether it is whole frames.
void CheckGoodbye(const ListenerConfig& listener, const ReportFault& report) {
  if (!listener.goodbye) return;
  const auto protocol = Protocol::For(std::make_shared<ListenerConfig>(listener));
  std::string frame;
  const std::string text = *protocol->Goodbye(CloseReason::kShutdown);
  if (const std::string_view cause = protocol->Message({}, text, frame); !cause.empty()) {
    report("goodbye", "cannot be sent: " + std::string(cause));
  }
}

std::optional<Config> LoadOrComplain(const std::string& path, std::vector<std::string>& warnings) {
  try {
    std::vector<UpstreamTlsConfig> sound;
    Config config = LoadConfig(path, Protocols(), [&](const auto& listener, const auto& report) {
      CheckCertificates(warnings, sound, listener, report);
      CheckGoodbye(listener, report);
    });
    CheckServices(config, path);
    return config;
  } catch (const std::runtime_error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return std::nullopt;
  }
}

// Otherwise a client's socket could get the number of stderr, and with it the log.
void FillClosedStandardStreams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

int Serve(const std::string& config_path, const Config& config, bool takeover) {
  Logging logging(config.log);
  try {
    Gateway gateway(config_path, config, logging);
    gateway.Run(takeover);
    return 0;
  } catch (const std::exception& error) {
    spdlog::error("{}", error.what());
    return 1;
  }
}

}  // namespace

int Run(const std::string& config_path, bool takeover) {
  HoldSignals();
  FillClosedStandardStreams();
  std::vector<std::string> warnings;  // The gateway logs these itself.
  const std::optional<Config> config = LoadOrComplain(config_path, warnings);
  if (!config) return 1;
  const int status = Serve(config_path, *config, takeover);
  // A lookup or a reload that has not ended may still use what the libraries free at exit.
  if (Background::AnyRunning()) std::_Exit(status);
  return status;
}

int ListPresets(const std::string& name) {
  for (const Preset& preset : Presets()) {
    if (name.empty()) fmt::print("{:<12}{}\n", preset.name, preset.About());
    if (name != preset.name) continue;
    fmt::print("{}", preset.text);
    return 0;
  }
  if (!name.empty())
    throw std::runtime_error("there is no such preset; `idlegate presets` lists them");
  return 0;
}

int Check(const std::string& config_path) {
  std::vector<std::string> warnings;
  const std::optional<Config> config = LoadOrComplain(config_path, warnings);
  for (const std::string& warning : warnings) fmt::print(stderr, "warning: {}\n", warning);
  if (!config) return 1;
  fmt::print("{}", DescribeConfig(*config));
  if (std::fflush(stdout) != 0) throw std::system_error(errno, std::generic_category(), "stdout");
  return 0;
}

}  // namespace idlegate

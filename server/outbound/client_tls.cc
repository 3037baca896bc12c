#include "server/outbound/client_tls.h"

#include <spdlog/spdlog.h>

#include <stdexcept>

namespace idlegate {
namespace {

constexpr Duration kLookAtFilesEvery = std::chrono::seconds(1);

std::shared_ptr<TlsContext> LoadContext(const ClientTlsConfig& config, bool verify) {
  return TlsContext::ForUpstreams(
      {.verify = verify, .ca = config.ca, .certificate = config.certificate, .key = config.key});
}

}  // namespace

void ClientTls::Check(const ClientTlsConfig& config) {
  // The system's authorities are slow to load, and are not the configuration's.
  LoadContext(config, !config.ca.empty());
}

std::shared_ptr<const TlsContext> ClientTls::Current(TimePoint now) {
  if (now >= next_look_) {
    next_look_ = now + kLookAtFilesEvery;
    Load();
  }
  if (!context_) throw std::runtime_error(failure_);
  return context_;
}

void ClientTls::Load() {
  if (context_ && StampFiles(context_->origin().files) == context_->origin().stamps) return;
  try {
    context_ = LoadContext(config_, true);
    failure_.clear();
  } catch (const std::runtime_error& error) {
    if (std::exchange(failure_, error.what()) != error.what() && context_) {
      spdlog::warn("{}; the earlier files stay in use", failure_);
    }
  }
}

}  // namespace idlegate

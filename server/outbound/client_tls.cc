#include "server/outbound/client_tls.h"

#include <openssl/x509.h>
#include <spdlog/spdlog.h>

#include <cstdlib>
#include <stdexcept>

namespace idlegate {
namespace {

constexpr Duration kLookAtFilesEvery = std::chrono::seconds(1);

std::shared_ptr<TlsContext> LoadContext(const ClientTlsConfig& config, bool verify) {
  return TlsContext::ForUpstreams(
      {.verify = verify, .ca = config.ca, .certificate = config.certificate, .key = config.key});
}

std::string SystemAuthorities() {
  const char* chosen = std::getenv(X509_get_default_cert_file_env());
  return chosen != nullptr ? chosen : X509_get_default_cert_file();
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

ClientTls::FileTimes ClientTls::ReadFileTimes() const {
  FileTimes times;
  for (const std::string& path :
       {config_.ca.empty() ? SystemAuthorities() : config_.ca, config_.certificate, config_.key}) {
    std::error_code absent;
    times.push_back(std::filesystem::last_write_time(path, absent));
  }
  return times;
}

void ClientTls::Load() {
  FileTimes times = ReadFileTimes();
  if (times == loaded_) return;
  try {
    context_ = LoadContext(config_, true);
    loaded_ = std::move(times);
    failure_.clear();
  } catch (const std::runtime_error& error) {
    if (std::exchange(failure_, error.what()) != error.what() && context_) {
      spdlog::warn("{}; the earlier files stay in use", failure_);
    }
  }
}

}  // namespace idlegate

#include "server/transport/tls_files.h"

#include <fmt/chrono.h>
#include <openssl/x509.h>
#include <sys/stat.h>

#include <chrono>
#include <cstdlib>

namespace idlegate {

FileStamps StampFiles(const std::vector<std::string>& paths) {
  FileStamps stamps;
  for (const std::string& path : paths) {
    // A missing file leaves zeros. The change time also moves when a copy keeps its source's date,
    // and when permissions are put right.
    struct stat file{};
    stat(path.c_str(), &file);
    stamps.push_back({static_cast<int64_t>(file.st_ino), file.st_size, file.st_ctim.tv_sec,
                      file.st_ctim.tv_nsec});
  }
  return stamps;
}

std::string AuthoritiesFile(const std::string& ca) {
  if (!ca.empty()) return ca;
  const char* chosen = std::getenv(X509_get_default_cert_file_env());
  return chosen != nullptr ? chosen : X509_get_default_cert_file();
}

std::string_view FileExpiry::kind_name() const {
  constexpr std::array<std::string_view, 3> kNames{"certificate", "ca", "crl"};
  return kNames.at(static_cast<size_t>(kind));
}

std::optional<std::string> FileExpiry::Warning(std::time_t now) const {
  // Revocation lists are often issued daily. The shipped alerts have the same periods.
  const std::chrono::seconds notice =
      kind == Kind::kRevocationList ? std::chrono::hours(6) : std::chrono::days(14);
  if (at - now > notice.count()) return std::nullopt;
  constexpr std::array kSubjects{"the certificate", "the last authority", "a revocation list"};
  return fmt::format("{} in {} {} {:%F %T} UTC", kSubjects.at(static_cast<size_t>(kind)), file,
                     at <= now ? "expired on" : "expires soon, on", fmt::gmtime(at));
}

}  // namespace idlegate

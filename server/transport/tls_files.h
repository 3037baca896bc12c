// What is known of the files behind a TLS context: whether they have changed, and when they expire.
#pragma once

#include <array>
#include <cstdint>
#include <ctime>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace idlegate {

// Differs once any of the files has been written, replaced or linked elsewhere.
using FileStamps = std::vector<std::array<int64_t, 4>>;
FileStamps StampFiles(const std::vector<std::string>& paths);

// `ca`, or if that is empty the system's file of authorities.
std::string AuthoritiesFile(const std::string& ca);

struct FileExpiry {
  enum class Kind : uint8_t { kCertificate, kAuthorities, kRevocationList };

  // As the keys that name such files are spelt.
  [[nodiscard]] std::string_view kind_name() const;
  // Set if it has expired or is about to.
  [[nodiscard]] std::optional<std::string> Warning(std::time_t now) const;
  bool operator==(const FileExpiry&) const = default;

  Kind kind = Kind::kCertificate;
  std::string file;
  std::time_t at = 0;
};

}  // namespace idlegate

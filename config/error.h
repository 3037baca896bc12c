// What is wrong with a configuration file, and where.
#pragma once

#include <compare>
#include <stdexcept>
#include <string>
#include <vector>

namespace idlegate {

// Counted from 1.
struct FilePosition {
  int line = 1;
  int column = 1;
  auto operator<=>(const FilePosition&) const = default;
};

struct ConfigFault {
  FilePosition position;
  std::string key;  // Such as "listeners[0].timeouts.idle". Empty for a fault of the whole file.
  std::string cause;
};

// what() holds every fault as `FILE:LINE:COLUMN: key: cause`, one on a line, with no last newline.
class ConfigError : public std::runtime_error {
 public:
  ConfigError(const std::string& file_name, std::vector<ConfigFault> faults);

  [[nodiscard]] const std::vector<ConfigFault>& faults() const { return faults_; }

 private:
  std::vector<ConfigFault> faults_;
};

}  // namespace idlegate

#include "config/error.h"

#include <fmt/core.h>

#include <utility>

namespace idlegate {
namespace {

std::string Lines(const std::string& file_name, const std::vector<ConfigFault>& faults) {
  std::string lines;
  for (const auto& [position, key, cause] : faults) {
    if (!lines.empty()) lines += '\n';
    lines += fmt::format("{}:{}:{}: {}{}{}", file_name, position.line, position.column, key,
                         key.empty() ? "" : ": ", cause);
  }
  return lines;
}

}  // namespace

ConfigError::ConfigError(const std::string& file_name, std::vector<ConfigFault> faults)
    : std::runtime_error(Lines(file_name, faults)), faults_(std::move(faults)) {}

}  // namespace idlegate

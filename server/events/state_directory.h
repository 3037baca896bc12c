// The `state` directory, and the lock that keeps two gateways from using it by mistake.
#pragma once

#include <stdexcept>
#include <string>

#include "server/net/unique_fd.h"

namespace idlegate {

// A gateway holds a shared lock, which it may take only when nobody else has one, or from the
// gateway that it takes over.
class StateDirectory {
 public:
  struct InUse : std::runtime_error {
    using runtime_error::runtime_error;
  };

  // Makes it if it is missing. Throws std::system_error.
  explicit StateDirectory(std::string path);

  // Throws InUse.
  void Lock(bool beside_predecessor);
  // The same under every path that leads to it.
  [[nodiscard]] std::string Id() const;
  // Makes the file if it is missing. Throws std::system_error unless it can be written.
  [[nodiscard]] std::string File(const char* name) const;

 private:
  std::string path_;
  UniqueFd fd_;
};

}  // namespace idlegate

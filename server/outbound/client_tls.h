// The authorities and the client certificate for one service, parsed once for all its connections.
#pragma once

#include <memory>

#include "config/config.h"
#include "server/transport/tls.h"

namespace idlegate {

class ClientTls {
 public:
  explicit ClientTls(ClientTlsConfig config) : config_(std::move(config)) {}

  // Throws std::runtime_error if the files that `config` names cannot be used.
  static void Check(const ClientTlsConfig& config);

  // Reads the files again if one has changed, which can take tens of milliseconds. Files that do
  // not load, as in the middle of a renewal, leave the earlier ones in use. With none to fall back
  // on, it throws std::runtime_error.
  std::shared_ptr<const TlsContext> Current(TimePoint now);

 private:
  void Load();

  ClientTlsConfig config_;
  std::shared_ptr<const TlsContext> context_;
  TimePoint next_look_;
  std::string failure_;
};

}  // namespace idlegate

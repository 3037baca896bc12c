// The certificates and options that TLS connections share.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "config/config.h"

struct ssl_ctx_st;

namespace idlegate {

// Certificates and options, shared by all workers. Loading throws std::runtime_error with the
// file and the cause.
class TlsContext {
 public:
  // Contexts with the same `ticket_keys` and client CA resume each other's sessions.
  static std::shared_ptr<TlsContext> ForClients(const TlsConfig& config,
                                                std::string_view ticket_keys);
  static std::shared_ptr<TlsContext> ForUpstreams(const UpstreamTlsConfig& config);
  static std::string NewTicketKeys();

  TlsContext(const TlsContext&) = delete;
  TlsContext& operator=(const TlsContext&) = delete;
  ~TlsContext();

  // Makes another library's client context trust and present what this one does, with no parsing.
  [[nodiscard]] bool ShareCredentialsWith(ssl_ctx_st* other) const;

 private:
  friend class TlsChannel;

  explicit TlsContext(bool server);

  ssl_ctx_st* context_;
  std::string server_name_;
};

// What a handshake has shown of the other end.
struct TlsPeer {
  std::string server_name;  // From SNI.
  std::string alpn;
  // The common name, else the first DNS or URI alternative name. Empty with no certificate.
  std::string certificate_name;
  std::string version;
  std::string cipher;
};

}  // namespace idlegate

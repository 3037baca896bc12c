// The certificates and options that TLS connections share.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "config/config.h"
#include "server/transport/tls_files.h"

struct ssl_ctx_st;

namespace idlegate {

class TicketKeys;

// Certificates and options, shared by all workers. Loading throws std::runtime_error with the
// file and the cause.
class TlsContext {
 public:
  using Loader = std::function<std::shared_ptr<TlsContext>()>;

  struct Origin {
    std::vector<std::string> files;
    FileStamps stamps;  // When they were read.
    Loader load;        // Reads them again under the same settings, on any thread.
  };

  // Contexts resume each other's sessions if they have the same `ticket_keys`, ciphers, client
  // authorities and revocation lists.
  static std::shared_ptr<TlsContext> ForClients(
      const TlsConfig& config, const std::shared_ptr<const TicketKeys>& ticket_keys);
  static std::shared_ptr<TlsContext> ForUpstreams(const UpstreamTlsConfig& config);
  static std::shared_ptr<TicketKeys> NewTicketKeys();

  TlsContext(const TlsContext&) = delete;
  TlsContext& operator=(const TlsContext&) = delete;
  ~TlsContext();

  // Makes another library's client context trust and present what this one does, with no parsing.
  [[nodiscard]] bool ShareCredentialsWith(ssl_ctx_st* other) const;

  // The rest is for the control loop alone.
  [[nodiscard]] const Origin& origin() const { return origin_; }
  [[nodiscard]] const std::vector<FileExpiry>& expiries() const { return expiries_; }
  [[nodiscard]] std::vector<std::string> ExpiryWarnings() const;
  // Puts what `origin().load` gave in force for later handshakes. `other` gets the earlier
  // contents, and must last until each worker has finished its turn.
  void Swap(TlsContext& other);

 private:
  friend class TlsChannel;

  explicit TlsContext(bool server);
  void SetOrigin(std::vector<std::string> files, Loader load);

  std::atomic<ssl_ctx_st*> context_;
  std::string server_name_;
  Origin origin_;
  std::vector<FileExpiry> expiries_;
};

// What a handshake has shown of the other end.
struct TlsPeer {
  std::string server_name;  // From SNI.
  std::string alpn;
  // The common name, else the first DNS or URI alternative name. Empty with no certificate.
  std::string certificate_name;
  std::string version;
  std::string cipher;
  bool has_certificate = false;
  bool resumed = false;
};

}  // namespace idlegate

// One OpenSSL connection over the caller's bytes. It does every handshake, and stays only for a
// suite that TlsRecords does not have.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/transport/tls.h"
#include "server/transport/tls_records.h"

struct ssl_st;

namespace idlegate {

// Calls that take `wire` append to it what must go to the peer.
class OpenSslConnection {
 public:
  // The server's end.
  explicit OpenSslConnection(ssl_ctx_st* context);
  // The client's end, which verifies the name or address `host`.
  OpenSslConnection(ssl_ctx_st* context, std::string host);
  OpenSslConnection(const OpenSslConnection&) = delete;
  OpenSslConnection& operator=(const OpenSslConnection&) = delete;
  ~OpenSslConnection();

  // OpenSSL's key log callback, which is its one documented way to tell the secrets of TLS 1.3.
  static void KeepTrafficSecret(const ssl_st* ssl, const char* line);

  [[nodiscard]] bool established() const { return established_; }
  [[nodiscard]] bool closed() const;
  [[nodiscard]] bool mid_record() const;
  // Null, or why the connection has failed.
  [[nodiscard]] const char* failure() const { return failure_; }

  // Takes no byte of `received` past the end of the handshake.
  void Handshake(std::string_view& received, std::string& wire);
  // These two are for the moment at which the handshake has ended. Nothing for another suite.
  [[nodiscard]] TlsPeer Peer() const;
  [[nodiscard]] std::optional<TlsRecords::State> ExportRecords() const;

  void Receive(std::string_view received, std::string& plain, std::string& wire);
  void Send(std::string_view plain, std::string& wire);
  void Close(std::string& wire);

 private:
  // What the handshake has shown of the records in one direction.
  struct Direction {
    TlsRecords::Keys keys;
    bool has_secret = false;
    std::optional<uint64_t> records;  // Under the keys that protect application data.
  };

  static void CountRecord(int written, int version, int type, const void* bytes, size_t size,
                          ssl_st* ssl, void* self);
  [[nodiscard]] bool ExportTls12Keys(TlsRecords::State& state) const;
  void Fail();

  ssl_st* ssl_;
  Direction read_;
  Direction write_;
  // The last bytes that the handshake wrote: in TLS 1.2 with AES-GCM, the Finished record's body.
  std::string last_written_;
  const char* failure_ = nullptr;
  bool established_ = false;
};

}  // namespace idlegate

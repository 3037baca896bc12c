// One connection's TLS, as a transform of bytes. It touches no socket, so nothing hides from epoll
// inside it. OpenSSL does the handshake, and then gives way to TlsRecords if the suite allows.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/net/slab.h"
#include "server/transport/tls.h"
#include "server/transport/tls_records.h"

namespace idlegate {

class OpenSslConnection;

// Each call appends what must go to the peer to `wire`. A channel may outlive its context.
class TlsChannel : public InSlab<TlsChannel> {
 public:
  enum class Status : uint8_t { kOpen, kClosed, kFailed };

  // For a takeover.
  struct State {
    TlsRecords::State records;
    std::string partial_record;
  };

  // The server's end.
  explicit TlsChannel(const TlsContext& context);
  // The client's end, towards `host`. The first Receive(), of nothing, writes the hello.
  TlsChannel(const TlsContext& context, const std::string& host);
  explicit TlsChannel(const State& state);
  TlsChannel(const TlsChannel&) = delete;
  TlsChannel& operator=(const TlsChannel&) = delete;
  ~TlsChannel();

  // Takes all of `received` and appends all that can be decrypted to `plain`, also when it then
  // meets a close_notify (kClosed) or a fault (kFailed, with the cause in LastError()). The call
  // that finishes the handshake fills in `peer`.
  Status Receive(std::string_view received, std::string& plain, std::string& wire,
                 TlsPeer* peer = nullptr);
  // Needs established(). Still works after the peer's close_notify. Returns false if the channel
  // has failed, after which it writes nothing more.
  bool Send(std::string_view plain, std::string& wire);
  // Writes close_notify. Receive() still works.
  void Close(std::string& wire);

  [[nodiscard]] bool established() const;
  // Part of a record has arrived.
  [[nodiscard]] bool mid_record() const;
  [[nodiscard]] size_t partial_record_size() const;
  // False while OpenSSL has the connection, which it cannot export.
  [[nodiscard]] bool movable() const { return openssl() == nullptr; }
  // Needs movable().
  [[nodiscard]] State Save() const;
  // Why this thread's last Receive() failed.
  static std::string LastError();

 private:
  struct Transient;

  [[nodiscard]] OpenSslConnection* openssl() const;
  const char* ReceiveRecords(std::string_view received, std::string& plain, std::string& wire);

  TlsRecords records_;
  std::unique_ptr<Transient> transient_;
};

}  // namespace idlegate

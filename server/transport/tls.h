// TLS as a transform of bytes. It touches no socket, so nothing hides from epoll inside it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "config/config.h"

struct ssl_ctx_st;
struct ssl_st;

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

// One connection's TLS. Each call appends what must go to the peer to `wire`. It may outlive its
// context.
class TlsChannel {
 public:
  enum class Status : uint8_t { kOpen, kClosed, kFailed };

  // The server's end.
  explicit TlsChannel(const TlsContext& context);
  // The client's end, towards `host`. The first Receive(), of nothing, writes the hello.
  TlsChannel(const TlsContext& context, const std::string& host);
  TlsChannel(const TlsChannel&) = delete;
  TlsChannel& operator=(const TlsChannel&) = delete;
  ~TlsChannel();

  // Takes all of `received` and appends all that can be decrypted to `plain`, also when it then
  // meets a close_notify (kClosed) or a fault (kFailed, with the cause in LastError()).
  Status Receive(std::string_view received, std::string& plain, std::string& wire);
  // Needs established(). Still works after the peer's close_notify. Returns false if the channel
  // has failed, after which it writes nothing more.
  bool Send(std::string_view plain, std::string& wire);
  // Writes close_notify. Receive() still works.
  void Close(std::string& wire);

  [[nodiscard]] bool established() const { return established_; }
  // Part of a record has arrived.
  [[nodiscard]] bool mid_record() const;
  // The client certificate's common name, else its first DNS or URI alternative name.
  [[nodiscard]] std::string PeerName() const;
  // Why this thread's last Receive() failed.
  static std::string LastError();

 private:
  Status Fail();

  ssl_st* ssl_;
  bool established_ = false;
  bool failed_ = false;
};

}  // namespace idlegate

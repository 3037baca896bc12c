// Runs libcurl's transfers on an event loop: HTTP posts, and bare TCP or TLS connections. A TLS
// handshake takes a millisecond or more of that loop, so it is never the control loop.
#pragma once

#include <curl/curl.h>

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/net/alarm.h"
#include "server/outbound/http_messages.h"
#include "server/transport/tls.h"

namespace idlegate {

// One pool of connections, which close with it. It is held in a shared_ptr.
class CurlDriver : public std::enable_shared_from_this<CurlDriver> {
 public:
  explicit CurlDriver(EventLoop& loop);
  CurlDriver(const CurlDriver&) = delete;
  CurlDriver& operator=(const CurlDriver&) = delete;
  ~CurlDriver();

 private:
  friend class Transfer;

  static int OnSocket(CURL* easy, curl_socket_t fd, int what, void* driver, void* unused);
  static int OnTimer(CURLM* multi, long milliseconds, void* driver);
  void Advance(curl_socket_t fd, uint32_t epoll_events);

  EventLoop& loop_;
  Alarm timeout_;
  CURLM* multi_;
};

// One request or connection. Destroying it cancels it.
class Transfer {
 public:
  struct Target {
    std::string url;
    std::string addresses;  // "HOST:PORT:ADDRESS,ADDRESS", or empty if the URL needs no lookup.
    std::shared_ptr<const TlsContext> tls;
  };

  // Runs from the loop, later, and may destroy the transfer.
  using Handler = std::function<void(HttpAnswer)>;

  // Throws std::runtime_error.
  Transfer(std::shared_ptr<CurlDriver> driver, const Target& target, Handler done);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer();

  // Call PostJson() or Connect(), once. Neither follows redirects or uses a proxy.
  // `post` must outlive the transfer. `on_connected` runs inside libcurl, so must not use it.
  void PostJson(const HttpPost& post, std::function<void()> on_connected);
  // An https URL adds TLS. The connection is then used through handle().
  void Connect(std::chrono::milliseconds timeout);

  [[nodiscard]] CURL* handle() const { return easy_.get(); }
  [[nodiscard]] const std::shared_ptr<CurlDriver>& driver() const { return driver_; }
  // Why a call failed with `code`. Of the URL it names at most the host and port.
  [[nodiscard]] std::string Describe(CURLcode code) const;

 private:
  friend class CurlDriver;
  using List = std::unique_ptr<curl_slist, void (*)(curl_slist*)>;

  static size_t Supply(char* bytes, size_t size, size_t count, void* transfer);
  static int Rewind(void* transfer, curl_off_t offset, int origin);
  static size_t Collect(char* bytes, size_t size, size_t count, void* transfer);
  static int BeforeRequest(void* transfer, char* remote, char* local, int remote_port,
                           int local_port);
  static CURLcode SetUpTls(CURL* easy, void* ssl_context, void* transfer);
  void Finish(CURLcode code);

  std::shared_ptr<CurlDriver> driver_;
  std::shared_ptr<const TlsContext> tls_;
  Handler done_;
  std::function<void()> on_connected_;
  const HttpPost* post_ = nullptr;
  size_t supplied_ = 0;
  List addresses_{nullptr, curl_slist_free_all};
  List headers_{nullptr, curl_slist_free_all};
  std::array<char, CURL_ERROR_SIZE> error_{};
  HttpAnswer answer_;
  std::unique_ptr<CURL, void (*)(CURL*)> easy_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace idlegate

// Runs libcurl's transfers on an event loop: HTTP posts, and bare TCP or TLS connections.
#pragma once

#include <curl/curl.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/net/alarm.h"

namespace idlegate {

class CurlDriver;

// One request or connection. Destroying it cancels it; it must not outlive its driver.
class Transfer {
 public:
  static constexpr size_t kMaxAnswer = size_t{64} << 10;

  struct Outcome {
    CURLcode code = CURLE_OK;
    long status = 0;
    Duration retry_after{};
    std::string body;  // Its first kMaxAnswer bytes.

    [[nodiscard]] bool succeeded() const { return code == CURLE_OK && status / 100 == 2; }
    // For the log, so with nothing of the URL or the answer, which may hold secrets.
    [[nodiscard]] std::string Describe() const;
  };

  // Runs from the loop, later, and may destroy the transfer.
  using Handler = std::function<void(const Outcome&)>;

  Transfer(CurlDriver& driver, const std::string& url, Handler done);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer();

  // Starts one of these, once. Neither follows redirects or uses a proxy.
  void PostJson(std::string body, const std::vector<std::string>& headers, Duration timeout);
  // An https URL adds TLS. The connection is then used through handle().
  void Connect(Duration timeout);

  [[nodiscard]] CURL* handle() const { return easy_; }

 private:
  friend class CurlDriver;

  static size_t Collect(char* bytes, size_t size, size_t count, void* transfer);
  void Start(Duration timeout);
  void Finish(CURLcode code);

  CurlDriver& driver_;
  Handler done_;
  CURL* easy_;
  curl_slist* headers_ = nullptr;
  std::string request_;
  Outcome outcome_;
};

class CurlDriver {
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

}  // namespace idlegate

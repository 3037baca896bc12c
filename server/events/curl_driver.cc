#include "server/events/curl_driver.h"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <new>
#include <system_error>

namespace idlegate {
namespace {

// Enough to keep a connection for each request that the auth hook may have under way.
constexpr long kIdleConnections = 256;

}  // namespace

std::string Transfer::Outcome::Describe() const {
  return code == CURLE_OK ? "status " + std::to_string(status) : curl_easy_strerror(code);
}

Transfer::Transfer(CurlDriver& driver, const std::string& url, Handler done)
    : driver_(driver), done_(std::move(done)), easy_(curl_easy_init()) {
  if (easy_ == nullptr) throw std::bad_alloc();
  curl_easy_setopt(easy_, CURLOPT_PRIVATE, this);
  curl_easy_setopt(easy_, CURLOPT_URL, url.c_str());
  curl_easy_setopt(easy_, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(easy_, CURLOPT_PROXY, "");
  curl_easy_setopt(easy_, CURLOPT_NOSIGNAL, 1L);
  // Otherwise, cancelling a transfer blocks until its name lookup returns.
  curl_easy_setopt(easy_, CURLOPT_QUICK_EXIT, 1L);
  if (const char* authorities = std::getenv("SSL_CERT_FILE")) {
    curl_easy_setopt(easy_, CURLOPT_CAINFO, authorities);
  }
}

Transfer::~Transfer() {
  curl_multi_remove_handle(driver_.multi_, easy_);
  curl_easy_cleanup(easy_);
  curl_slist_free_all(headers_);
}

void Transfer::PostJson(std::string body, const std::vector<std::string>& headers,
                        Duration timeout) {
  request_ = std::move(body);
  for (const char* header : {"Content-Type: application/json", "Expect:", "User-Agent: idlegate"}) {
    headers_ = curl_slist_append(headers_, header);
  }
  for (const std::string& header : headers) headers_ = curl_slist_append(headers_, header.c_str());
  curl_easy_setopt(easy_, CURLOPT_HTTPHEADER, headers_);
  curl_easy_setopt(easy_, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request_.size()));
  curl_easy_setopt(easy_, CURLOPT_POSTFIELDS, request_.data());
  curl_easy_setopt(easy_, CURLOPT_WRITEFUNCTION, &Collect);
  curl_easy_setopt(easy_, CURLOPT_WRITEDATA, this);
  Start(timeout);
}

void Transfer::Connect(Duration timeout) {
  curl_easy_setopt(easy_, CURLOPT_CONNECT_ONLY, 1L);
  curl_easy_setopt(easy_, CURLOPT_SSL_ENABLE_ALPN, 0L);
  Start(timeout);
}

size_t Transfer::Collect(char* bytes, size_t size, size_t count, void* transfer) {
  std::string& body = static_cast<Transfer*>(transfer)->outcome_.body;
  body.append(bytes, std::min(size * count, kMaxAnswer - body.size()));
  return size * count;
}

void Transfer::Start(Duration timeout) {
  const long milliseconds = std::chrono::ceil<std::chrono::milliseconds>(
                                std::min<Duration>(timeout, std::chrono::milliseconds(INT_MAX)))
                                .count();
  curl_easy_setopt(easy_, CURLOPT_TIMEOUT_MS, milliseconds);
  curl_multi_add_handle(driver_.multi_, easy_);
}

void Transfer::Finish(CURLcode code) {
  Outcome outcome = std::move(outcome_);
  outcome.code = code;
  curl_easy_getinfo(easy_, CURLINFO_RESPONSE_CODE, &outcome.status);
  curl_off_t retry_after = 0;
  curl_easy_getinfo(easy_, CURLINFO_RETRY_AFTER, &retry_after);
  outcome.retry_after = std::chrono::seconds(std::clamp<curl_off_t>(retry_after, 0, INT_MAX));
  std::exchange(done_, nullptr)(outcome);
}

CurlDriver::CurlDriver(EventLoop& loop)
    : loop_(loop), timeout_(loop, [this] { Advance(CURL_SOCKET_TIMEOUT, 0); }) {
  curl_global_init(CURL_GLOBAL_DEFAULT);
  multi_ = curl_multi_init();
  if (multi_ == nullptr) throw std::bad_alloc();
  curl_multi_setopt(multi_, CURLMOPT_SOCKETFUNCTION, &OnSocket);
  curl_multi_setopt(multi_, CURLMOPT_SOCKETDATA, this);
  curl_multi_setopt(multi_, CURLMOPT_TIMERFUNCTION, &OnTimer);
  curl_multi_setopt(multi_, CURLMOPT_TIMERDATA, this);
  curl_multi_setopt(multi_, CURLMOPT_MAXCONNECTS, kIdleConnections);
}

CurlDriver::~CurlDriver() { curl_multi_cleanup(multi_); }

int CurlDriver::OnSocket(CURL* /*easy*/, curl_socket_t fd, int what, void* driver,
                         void* /*unused*/) {
  auto* self = static_cast<CurlDriver*>(driver);
  if (what == CURL_POLL_REMOVE) {
    self->loop_.Unwatch(fd);
    return 0;
  }
  uint32_t events = 0;
  if ((what & CURL_POLL_IN) != 0) events |= EPOLLIN;
  if ((what & CURL_POLL_OUT) != 0) events |= EPOLLOUT;
  try {
    self->loop_.Watch(fd, events, [self, fd](uint32_t ready) { self->Advance(fd, ready); });
  } catch (const std::system_error&) {
    // An error would abort every transfer. Unwatched, this one runs into its timeout.
    return 0;
  }
  return 0;
}

int CurlDriver::OnTimer(CURLM* /*multi*/, long milliseconds, void* driver) {
  Alarm& timeout = static_cast<CurlDriver*>(driver)->timeout_;
  milliseconds < 0 ? timeout.Cancel() : timeout.SetIn(std::chrono::milliseconds(milliseconds));
  return 0;
}

void CurlDriver::Advance(curl_socket_t fd, uint32_t epoll_events) {
  int ready = 0;
  if ((epoll_events & (EPOLLIN | EPOLLHUP | EPOLLERR)) != 0) ready |= CURL_CSELECT_IN;
  if ((epoll_events & (EPOLLOUT | EPOLLERR)) != 0) ready |= CURL_CSELECT_OUT;
  int count = 0;
  curl_multi_socket_action(multi_, fd, ready, &count);
  while (const CURLMsg* message = curl_multi_info_read(multi_, &count)) {
    char* transfer = nullptr;
    curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
    reinterpret_cast<Transfer*>(transfer)->Finish(message->data.result);
  }
}

}  // namespace idlegate

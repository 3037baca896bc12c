#include "server/outbound/curl_driver.h"

#include <algorithm>
#include <climits>
#include <stdexcept>

namespace idlegate {
namespace {

// Enough to keep a connection for each request that the auth hook may have under way.
constexpr long kIdleConnections = 256;

}  // namespace

Transfer::Transfer(std::shared_ptr<CurlDriver> driver, const Target& target, Handler done)
    : driver_(std::move(driver)), tls_(target.tls), done_(std::move(done)) {
  CURL* easy = handle();
  if (easy == nullptr) throw std::runtime_error("libcurl cannot start a transfer");
  curl_easy_setopt(easy, CURLOPT_PRIVATE, this);
  curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, error_.data());
  curl_easy_setopt(easy, CURLOPT_URL, target.url.c_str());
  curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(easy, CURLOPT_PROXY, "");
  curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
  if (!target.addresses.empty()) {
    addresses_.reset(curl_slist_append(nullptr, target.addresses.c_str()));
    curl_easy_setopt(easy, CURLOPT_RESOLVE, addresses_.get());
  }
  if (!tls_) return;
  curl_easy_setopt(easy, CURLOPT_CAINFO, nullptr);
  curl_easy_setopt(easy, CURLOPT_CAPATH, nullptr);
  curl_easy_setopt(easy, CURLOPT_SSL_CTX_DATA, this);
  if (curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, &SetUpTls) != CURLE_OK) {
    throw std::runtime_error("TLS needs a libcurl that was built with OpenSSL");
  }
}

Transfer::~Transfer() { curl_multi_remove_handle(driver_->multi_, handle()); }

void Transfer::PostJson(const HttpPost& post, std::function<void()> on_connected) {
  on_connected_ = std::move(on_connected);
  const auto add = [this](const char* header) {
    headers_.reset(curl_slist_append(headers_.release(), header));
  };
  for (const char* header : {"Content-Type: application/json", "Expect:", "User-Agent: idlegate"}) {
    add(header);
  }
  for (const std::string& header : post.headers) add(header.c_str());
  CURL* easy = handle();
  curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers_.get());
  post_ = &post;
  curl_off_t size = 0;
  for (const std::string_view part : post.parts()) size += std::ssize(part);
  curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, size);
  // A body in one piece shares a packet with the headers. With null, libcurl reads it in parts.
  curl_easy_setopt(easy, CURLOPT_POSTFIELDS, post.shared ? nullptr : post.body.data());
  curl_easy_setopt(easy, CURLOPT_READFUNCTION, &Supply);
  curl_easy_setopt(easy, CURLOPT_READDATA, this);
  curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, &Rewind);
  curl_easy_setopt(easy, CURLOPT_SEEKDATA, this);
  curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, &Collect);
  curl_easy_setopt(easy, CURLOPT_WRITEDATA, this);
  curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, &BeforeRequest);
  curl_easy_setopt(easy, CURLOPT_PREREQDATA, this);
  curl_multi_add_handle(driver_->multi_, easy);
}

void Transfer::Connect(std::chrono::milliseconds timeout) {
  curl_easy_setopt(handle(), CURLOPT_CONNECT_ONLY, 1L);
  curl_easy_setopt(handle(), CURLOPT_SSL_ENABLE_ALPN, 0L);
  curl_easy_setopt(handle(), CURLOPT_TIMEOUT_MS, static_cast<long>(timeout.count()));
  curl_multi_add_handle(driver_->multi_, handle());
}

std::string Transfer::Describe(CURLcode code) const {
  // The details of a failed connect include how long it took, so no two would read alike.
  const bool plain =
      error_[0] == '\0' || code == CURLE_COULDNT_CONNECT || code == CURLE_OPERATION_TIMEDOUT;
  return plain ? curl_easy_strerror(code) : error_.data();
}

size_t Transfer::Supply(char* bytes, size_t size, size_t count, void* transfer) {
  auto& self = *static_cast<Transfer*>(transfer);
  size_t offset = self.supplied_;
  for (const std::string_view part : self.post_->parts()) {
    if (offset < part.size()) {
      const size_t copied = part.copy(bytes, size * count, offset);
      self.supplied_ += copied;
      return copied;
    }
    offset -= part.size();
  }
  return 0;
}

// libcurl sends a request again if a reused connection turns out to be closed.
int Transfer::Rewind(void* transfer, curl_off_t offset, int) {
  static_cast<Transfer*>(transfer)->supplied_ = offset;
  return CURL_SEEKFUNC_OK;
}

size_t Transfer::Collect(char* bytes, size_t size, size_t count, void* transfer) {
  std::string& body = static_cast<Transfer*>(transfer)->answer_.body;
  body.append(bytes, std::min(size * count, HttpAnswer::kMaxBody - body.size()));
  return size * count;
}

int Transfer::BeforeRequest(void* transfer, char* /*remote*/, char* /*local*/, int /*remote_port*/,
                            int /*local_port*/) {
  static_cast<Transfer*>(transfer)->on_connected_();
  return CURL_PREREQFUNC_OK;
}

CURLcode Transfer::SetUpTls(CURL* /*easy*/, void* ssl_context, void* transfer) {
  const TlsContext& tls = *static_cast<Transfer*>(transfer)->tls_;
  return tls.ShareCredentialsWith(static_cast<ssl_ctx_st*>(ssl_context)) ? CURLE_OK
                                                                         : CURLE_SSL_CERTPROBLEM;
}

void Transfer::Finish(CURLcode code) {
  HttpAnswer answer = std::move(answer_);
  if (code == CURLE_OK) {
    curl_easy_getinfo(handle(), CURLINFO_RESPONSE_CODE, &answer.status);
    curl_off_t retry_after = 0;
    curl_easy_getinfo(handle(), CURLINFO_RETRY_AFTER, &retry_after);
    answer.retry_after = std::chrono::seconds(std::clamp<curl_off_t>(retry_after, 0, INT_MAX));
    curl_header* header = nullptr;
    for (size_t index = 0;
         answer.status / 100 == 4 && curl_easy_header(handle(), "WWW-Authenticate", index,
                                                      CURLH_HEADER, -1, &header) == CURLHE_OK;
         ++index) {
      answer.challenge.append(index == 0 ? "" : ", ").append(header->value);
    }
  } else {
    answer.failure = Describe(code);
  }
  std::exchange(done_, nullptr)(std::move(answer));
}

CurlDriver::CurlDriver(EventLoop& loop)
    : loop_(loop), timeout_(loop, [this] { Advance(CURL_SOCKET_TIMEOUT, 0); }) {
  curl_global_init(CURL_GLOBAL_DEFAULT);
  multi_ = curl_multi_init();
  if (multi_ == nullptr) throw std::runtime_error("libcurl cannot start a pool of connections");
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
  self->loop_.Watch(fd, events, [self, fd](uint32_t ready) { self->Advance(fd, ready); });
  return 0;
}

int CurlDriver::OnTimer(CURLM* /*multi*/, long milliseconds, void* driver) {
  Alarm& timeout = static_cast<CurlDriver*>(driver)->timeout_;
  milliseconds < 0 ? timeout.Cancel() : timeout.SetIn(std::chrono::milliseconds(milliseconds));
  return 0;
}

void CurlDriver::Advance(curl_socket_t fd, uint32_t epoll_events) {
  // A handler may destroy the last transfer that holds this driver.
  const auto self = shared_from_this();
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

#include "tests/bench/load/link.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>

namespace idlegate::bench {
namespace {

std::array<char, size_t{256} << 10> scratch;

}  // namespace

void Link::FreeTls::operator()(SSL* tls) const { SSL_free(tls); }

Link::Link(Poller& poller, UniqueFd fd, SSL_CTX* tls) : fd_(std::move(fd)) {
  const int on = 1;
  setsockopt(fd_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (tls != nullptr) {
    tls_.reset(SSL_new(tls));
    SSL_set_fd(tls_.get(), fd_.get());
    SSL_set_connect_state(tls_.get());
  }
  poller.Watch(fd_.get(), *this);
}

Link::~Link() {
  const linger reset{.l_onoff = 1, .l_linger = 0};
  if (fd_) setsockopt(fd_.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
}

void Link::Send(std::string_view bytes) {
  unsent_.push_back(bytes);
  if (unsent_.size() == 1) Flush();
}

void Link::FinishSending() {
  if (tls_) SSL_shutdown(tls_.get());
  shutdown(fd_.get(), SHUT_WR);
}

void Link::Close() {
  ended_ = true;
  tls_.reset();
  fd_ = UniqueFd();
}

void Link::OnReady(uint32_t events) {
  if ((events & ~uint32_t{EPOLLOUT}) != 0) ReadAll((events & EPOLLRDHUP) != 0);
  Flush();
}

void Link::ReadAll(bool hung_up) {
  while (!ended_) {
    const std::optional<std::string_view> bytes = Read();
    if (!bytes) {
      ended_ = true;
      OnEnd();
      return;
    }
    if (bytes->empty()) return;
    OnBytes(*bytes);
    if (!tls_ && !hung_up && bytes->size() < scratch.size()) return;
  }
}

std::optional<std::string_view> Link::Read() {
  ssize_t size = 0;
  bool would_block = false;
  if (tls_) {
    ERR_clear_error();
    size = SSL_read(tls_.get(), scratch.data(), scratch.size());
    const int error = SSL_get_error(tls_.get(), static_cast<int>(size));
    would_block = error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE;
  } else {
    size = recv(fd_.get(), scratch.data(), scratch.size(), 0);
    would_block = size < 0 && errno == EAGAIN;
  }
  if (size > 0) return std::string_view(scratch.data(), size);
  if (would_block) return std::string_view();
  return std::nullopt;
}

// A failed write needs no handling here: the next read reports it.
void Link::Flush() {
  while (fd_ && backlogged()) {
    std::string_view& bytes = unsent_.front();
    const ssize_t size = tls_ ? SSL_write(tls_.get(), bytes.data(), static_cast<int>(bytes.size()))
                              : send(fd_.get(), bytes.data(), bytes.size(), 0);
    if (size <= 0) return;
    bytes.remove_prefix(size);
    if (bytes.empty()) unsent_.erase(unsent_.begin());
  }
}

}  // namespace idlegate::bench

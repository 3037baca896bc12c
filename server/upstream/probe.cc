#include "server/upstream/probe.h"

#include <array>
#include <cerrno>
#include <charconv>
#include <system_error>

#include "config/load.h"
#include "server/transport/proxy_header.h"

namespace idlegate {

Probe::Probe(EventLoop& loop, Plan plan, std::function<void(std::string)> done)
    : loop_(loop),
      plan_(std::move(plan)),
      fd_(loop.kernel().Connect(plan_.target.address)),
      end_(loop, [this, done = std::move(done)] { done(failure_); }) {
  end_.SetIn(plan_.timeout);
  if (fd_ < 0) {
    End(std::generic_category().message(-fd_));
  } else {
    loop_.Watch(fd_, EPOLLOUT, [this](uint32_t) { OnEvent(); });
  }
}

Probe::~Probe() {
  if (fd_ < 0) return;
  loop_.Unwatch(fd_);
  loop_.kernel().Close(fd_);
}

void Probe::OnEvent() {
  if (!std::exchange(connected_, true)) {
    const int error = loop_.kernel().TakeError(fd_);
    return error != 0 ? End(std::generic_category().message(-error)) : Connected();
  }
  std::array<char, size_t{16} << 10> bytes;
  const ssize_t size = loop_.kernel().Read(fd_, bytes);
  if (size > 0) return Take({bytes.data(), static_cast<size_t>(size)});
  if (size != -EAGAIN) End("it closed before it answered");
}

void Probe::Connected() {
  loop_.Watch(fd_, EPOLLIN, [this](uint32_t) { OnEvent(); });
  if (plan_.proxy_header != ProxyVersion::kOff) {
    Write(WriteProxyHeader(plan_.proxy_header, loop_.kernel().LocalAddress(fd_),
                           plan_.target.address, {}));
  }
  if (!plan_.tls) return Ask();
  tls_ = std::make_unique<TlsChannel>(*plan_.tls, plan_.target.upstream.host);
  Take({});
}

void Probe::Ask() {
  std::string request = "GET " + plan_.path +
                        " HTTP/1.1\r\nHost: " + FormatHostPort(plan_.target.upstream) +
                        "\r\nUser-Agent: idlegate\r\nConnection: close\r\n\r\n";
  if (plan_.path.empty()) request.clear();
  std::string wire;
  if (tls_) request.empty() ? tls_->Close(wire) : static_cast<void>(tls_->Send(request, wire));
  Write(tls_ ? wire : request);
  if (request.empty()) End({});
}

void Probe::Take(std::string_view bytes) {
  if (tls_) {
    const bool was_established = tls_->established();
    std::string reply;
    if (tls_->Receive(bytes, answer_, reply) == TlsChannel::Status::kFailed) {
      return End(TlsChannel::LastError());
    }
    Write(reply);
    if (!was_established && tls_->established()) Ask();
  } else {
    answer_ += bytes;
  }
  constexpr std::string_view kStart = "HTTP/1.1 200";
  if (ended_ || answer_.size() < kStart.size()) return;
  int status = 0;
  std::from_chars(&answer_[kStart.size() - 3], &answer_[kStart.size()], status);
  if (!answer_.starts_with("HTTP/1.") || status < 100) return End("its answer is not HTTP");
  End(status < plan_.first_bad_status
          ? ""
          : "it answered " + std::to_string(status) + " to GET " + plan_.path);
}

// An empty socket has room for all that a probe sends.
void Probe::Write(std::string_view bytes) const {
  if (!bytes.empty()) loop_.kernel().Write(fd_, bytes);
}

void Probe::End(std::string failure) {
  ended_ = true;
  failure_ = std::move(failure);
  if (fd_ >= 0) loop_.Unwatch(fd_);
  end_.SetAt(loop_.Now());
}

}  // namespace idlegate

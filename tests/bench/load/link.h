// One end of a TCP or TLS connection, whose writes never block.
#pragma once

#include <openssl/types.h>

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "tests/bench/load/poller.h"

namespace idlegate::bench {

class Link : public Watcher {
 public:
  // With `tls`, this end is a TLS client.
  Link(Poller& poller, UniqueFd fd, SSL_CTX* tls);
  // Resets the connection, so that it leaves no TIME_WAIT entry to slow the next run.
  ~Link() override;

  // `bytes` must stay valid until they are written.
  void Send(std::string_view bytes);
  void FinishSending();
  void Close();

  [[nodiscard]] bool backlogged() const { return !unsent_.empty(); }

 protected:
  virtual void OnBytes(std::string_view bytes) = 0;
  // The peer has finished or reset. Called once.
  virtual void OnEnd() = 0;

 private:
  struct FreeTls {
    void operator()(SSL* tls) const;
  };

  void OnReady(uint32_t events) final;
  void ReadAll(bool hung_up);
  void Flush();
  // Empty when nothing waits, and nullopt at the end of the stream.
  std::optional<std::string_view> Read();

  UniqueFd fd_;
  std::unique_ptr<SSL, FreeTls> tls_;
  std::vector<std::string_view> unsent_;
  bool ended_ = false;
};

}  // namespace idlegate::bench

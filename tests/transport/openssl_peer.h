// A TlsChannel joined in memory to OpenSSL, whose record layer is the reference for ours.
#pragma once

#include <openssl/ssl.h>

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/transport/tls_channel.h"

namespace idlegate::tls_test {

using Status = TlsChannel::Status;
using namespace std::string_view_literals;

inline constexpr size_t kFullRecord = 16384;
inline constexpr char kAlert = 21;
inline constexpr char kHandshake = 22;
inline constexpr char kData = 23;
inline constexpr std::array kSuites{
    "TLS_AES_128_GCM_SHA256",        "TLS_AES_256_GCM_SHA384",
    "TLS_CHACHA20_POLY1305_SHA256",  "ECDHE-ECDSA-AES128-GCM-SHA256",
    "ECDHE-ECDSA-AES256-GCM-SHA384", "ECDHE-ECDSA-CHACHA20-POLY1305"};

// The channel's part. As a client it never resumes.
enum class Role : uint8_t { kServer, kResumingServer, kClient };

struct Setup {
  [[nodiscard]] bool tls13() const { return suite.starts_with("TLS_"); }
  [[nodiscard]] std::string name() const;

  std::string suite;
  Role role = Role::kServer;
};

// Each suite of kSuites in each role.
std::vector<Setup> Setups(const std::function<bool(const Setup&)>& wanted = nullptr);

class OpenSslPeer {
 public:
  explicit OpenSslPeer(const Setup& setup);

  [[nodiscard]] SSL* ssl() const { return ssl_.get(); }
  // Goes on with the handshake, and appends any data to `plain`.
  Status Receive(std::string_view wire);
  // Both return all that OpenSSL has written since the last call of either.
  std::string Send(std::string_view data);
  std::string Output();

  std::string plain;
  int last_alert = -1;  // The description of the last one received.

 private:
  std::unique_ptr<SSL, decltype(&SSL_free)> ssl_;
};

struct Link {
  // Shakes hands, or throws. `prepare` sets the peer's options. The peer sends `first_words` as
  // soon as it can.
  explicit Link(const Setup& setup, const std::function<void(SSL*)>& prepare = nullptr,
                std::string_view first_words = {});

  Status Receive(std::string_view wire) { return channel->Receive(wire, plain, reply, &seen); }
  // Returns `reply` and the records of `data`.
  std::string Send(std::string_view data);
  // Replaces the channel with one made from its saved state.
  void Move();
  // Whether data still passes both ways. It clears both ends' `plain`.
  bool Works();

  OpenSslPeer peer;
  std::unique_ptr<TlsChannel> channel;
  TlsPeer seen;
  std::string plain;
  std::string reply;
  std::string last_handshake_record;  // Of those that the channel sent.
};

// The authentic record that `reader` expects next, with any content. Only TLS 1.3 has padding.
std::string Forge(const TlsRecords::State& reader, char type, std::string_view content,
                  size_t padding = 0);
std::vector<std::string> SplitRecords(std::string_view wire);

}  // namespace idlegate::tls_test

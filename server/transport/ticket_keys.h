// The keys that protect session tickets, shared by all listeners and workers.
#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "config/timeouts.h"
#include "server/net/secret_bytes.h"

struct evp_cipher_ctx_st;
struct evp_mac_ctx_st;
struct ssl_ctx_st;
struct ssl_st;

namespace idlegate {

class TicketKeys {
 public:
  static constexpr std::chrono::seconds kTicketLifetime = std::chrono::hours(2);
  static constexpr Duration kRotateEvery = std::chrono::hours(1);

  // A secret is a name of 16 bytes, then 32 each for HMAC-SHA256 and AES-256.
  struct Retired {
    SecretBytes secret;
    TimePoint until;  // When the last ticket that it protects ends.
  };

  struct State {
    SecretBytes current;
    TimePoint since;
    std::vector<Retired> retired;
  };

  // Both throw std::runtime_error.
  TicketKeys();
  explicit TicketKeys(State state);
  TicketKeys(const TicketKeys&) = delete;
  TicketKeys& operator=(const TicketKeys&) = delete;

  static void ProtectTicketsOf(ssl_ctx_st* context, std::shared_ptr<const TicketKeys> keys);

  // Retires the current key if it is due, and wipes those that no ticket needs.
  void Rotate(TimePoint now);
  [[nodiscard]] State Save() const;

 private:
  static int SetUpTicket(ssl_st* ssl, unsigned char* name, unsigned char* iv,
                         evp_cipher_ctx_st* cipher, evp_mac_ctx_st* mac, int encrypt);
  [[nodiscard]] const SecretBytes* Find(std::string_view name) const;

  mutable std::mutex mutex_;
  State state_;
};

}  // namespace idlegate

#include "server/transport/ticket_keys.h"

#include <openssl/core_names.h>
#include <openssl/rand.h>

#include <algorithm>
#include <array>
#include <utility>

#include "server/transport/openssl_support.h"

namespace idlegate {
namespace {

constexpr size_t kTicketNameSize = 16;
constexpr size_t kTicketKeySize = 32;
constexpr size_t kTicketSecretSize = kTicketNameSize + 2 * kTicketKeySize;

// Empty if there is no randomness to be had.
SecretBytes NewTicketSecret() {
  SecretBytes secret(kTicketSecretSize, '\0');
  if (RAND_priv_bytes(reinterpret_cast<unsigned char*>(secret.data()), kTicketSecretSize) == 1) {
    return secret;
  }
  ERR_clear_error();
  return {};
}

// Fetched once, since OpenSSL would otherwise look it up by name for each ticket.
const EVP_CIPHER* TicketCipher() {
  static const EVP_CIPHER* const kCipher = EVP_CIPHER_fetch(nullptr, "AES-256-CBC", nullptr);
  return kCipher;
}

}  // namespace

TicketKeys::TicketKeys() : TicketKeys({NewTicketSecret(), TimePoint::clock::now()}) {}

TicketKeys::TicketKeys(State state) : state_(std::move(state)) {
  const auto is_whole = [](const SecretBytes& secret) {
    return secret.size() == kTicketSecretSize;
  };
  openssl::Require(
      is_whole(state_.current) && std::ranges::all_of(state_.retired, is_whole, &Retired::secret),
      "cannot use the session ticket keys");
}

void TicketKeys::ProtectTicketsOf(SSL_CTX* context, std::shared_ptr<const TicketKeys> keys) {
  openssl::Attached<std::shared_ptr<const TicketKeys>>::Set(context, std::move(keys));
  SSL_CTX_set_tlsext_ticket_key_evp_cb(context, SetUpTicket);
  SSL_CTX_set_timeout(context, kTicketLifetime.count());
  SSL_CTX_set_num_tickets(context, 1);
}

void TicketKeys::Rotate(TimePoint now) {
  const std::lock_guard lock(mutex_);
  std::erase_if(state_.retired, [&](const Retired& key) { return now >= key.until; });
  if (now < state_.since + kRotateEvery) return;
  SecretBytes next = NewTicketSecret();
  if (next.empty()) return;
  state_.retired.push_back({std::exchange(state_.current, std::move(next)), now + kTicketLifetime});
  state_.since = now;
}

TicketKeys::State TicketKeys::Save() const {
  const std::lock_guard lock(mutex_);
  return state_;
}

const SecretBytes* TicketKeys::Find(std::string_view name) const {
  if (state_.current.starts_with(name)) return &state_.current;
  const auto found = std::ranges::find_if(
      state_.retired, [&](const Retired& key) { return key.secret.starts_with(name); });
  return found != state_.retired.end() ? &found->secret : nullptr;
}

// The callback of SSL_CTX_set_tlsext_ticket_key_evp_cb(3).
int TicketKeys::SetUpTicket(SSL* ssl, unsigned char* name, unsigned char* iv,
                            EVP_CIPHER_CTX* cipher, EVP_MAC_CTX* mac, int encrypt) {
  enum : int8_t { kFailed = -1, kUnknownKey, kReady, kReadyAndRenew };
  const TicketKeys& keys = *openssl::Attached<std::shared_ptr<const TicketKeys>>::Of(ssl);
  const std::lock_guard lock(keys.mutex_);
  const SecretBytes* secret = &keys.state_.current;
  if (encrypt == 1) {
    std::copy_n(secret->begin(), kTicketNameSize, name);
    if (RAND_bytes(iv, EVP_MAX_IV_LENGTH) != 1) return kFailed;
  } else {
    secret = keys.Find({reinterpret_cast<const char*>(name), kTicketNameSize});
    if (secret == nullptr) return kUnknownKey;
  }
  const unsigned char* mac_key = openssl::Bytes(*secret) + kTicketNameSize;
  std::string digest = "SHA256";
  const std::array settings{
      OSSL_PARAM_construct_octet_string(OSSL_MAC_PARAM_KEY, const_cast<unsigned char*>(mac_key),
                                        kTicketKeySize),
      OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
      OSSL_PARAM_construct_end()};
  if (EVP_MAC_CTX_set_params(mac, settings.data()) != 1 ||
      EVP_CipherInit_ex(cipher, TicketCipher(), nullptr, mac_key + kTicketKeySize, iv, encrypt) !=
          1) {
    return kFailed;
  }
  // A client of TLS 1.3 uses each ticket once.
  const bool renew = secret != &keys.state_.current || SSL_version(ssl) == TLS1_3_VERSION;
  return encrypt == 0 && renew ? kReadyAndRenew : kReady;
}

}  // namespace idlegate

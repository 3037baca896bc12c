#include "server/events/webhook_signer.h"

#include <openssl/evp.h>

#include <array>
#include <memory>
#include <optional>

#include "config/text.h"
#include "server/events/event_format.h"

namespace idlegate {
namespace {

const unsigned char* Unsigned(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::optional<std::string> FromBase64(std::string_view padded) {
  std::string text(padded.substr(0, padded.find_last_not_of('=') + 1));
  if (!config::IsWord(text, "+/") || text.size() % 4 == 1) return std::nullopt;
  const size_t size = text.size() * 3 / 4;
  text.append((4 - text.size() % 4) % 4, '=');
  std::string bytes(text.size(), '\0');
  EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()), Unsigned(text),
                  static_cast<int>(text.size()));
  bytes.resize(size);
  return bytes;
}

}  // namespace

std::vector<std::string> WebhookKeys(std::string_view secret) {
  constexpr std::string_view kPrefix = "whsec_";
  std::vector<std::string> keys;
  if (secret.starts_with(kPrefix)) {
    secret.remove_prefix(kPrefix.size());
  } else if (!secret.empty()) {
    keys.emplace_back(secret);
  }
  if (const auto decoded = FromBase64(secret)) keys.push_back(*decoded);
  return keys;
}

std::string WebhookSignature(std::string_view key, const std::string& id,
                             const std::string& timestamp, std::string_view body) {
  const std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> secret(
      EVP_PKEY_new_raw_private_key(EVP_PKEY_HMAC, nullptr, Unsigned(key), key.size()),
      EVP_PKEY_free);
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> signing(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  const std::string head = id + '.' + timestamp + '.';
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  size_t size = digest.size();
  // These fail only for lack of memory.
  if (EVP_DigestSignInit(signing.get(), nullptr, EVP_sha256(), nullptr, secret.get()) != 1 ||
      EVP_DigestSignUpdate(signing.get(), head.data(), head.size()) != 1 ||
      EVP_DigestSignUpdate(signing.get(), body.data(), body.size()) != 1 ||
      EVP_DigestSignFinal(signing.get(), digest.data(), &size) != 1) {
    throw std::bad_alloc();
  }
  return "v1," + Base64({reinterpret_cast<const char*>(digest.data()), size});
}

}  // namespace idlegate

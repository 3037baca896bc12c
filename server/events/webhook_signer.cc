#include "server/events/webhook_signer.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>

#include <algorithm>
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
                             const std::string& timestamp, std::span<const std::string_view> body) {
  const std::unique_ptr<EVP_MAC, void (*)(EVP_MAC*)> hmac(EVP_MAC_fetch(nullptr, "HMAC", nullptr),
                                                          EVP_MAC_free);
  const std::unique_ptr<EVP_MAC_CTX, void (*)(EVP_MAC_CTX*)> signing(
      hmac ? EVP_MAC_CTX_new(hmac.get()) : nullptr, EVP_MAC_CTX_free);
  std::string hash = "SHA256";
  const std::array parameters{
      OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, hash.data(), 0),
      OSSL_PARAM_construct_end()};
  const std::string head = id + '.' + timestamp + '.';
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  size_t size = 0;
  const auto add = [&](std::string_view part) {
    return EVP_MAC_update(signing.get(), Unsigned(part), part.size()) == 1;
  };
  // These fail only for lack of memory.
  if (!signing || EVP_MAC_init(signing.get(), Unsigned(key), key.size(), parameters.data()) != 1 ||
      !add(head) || !std::ranges::all_of(body, add) ||
      EVP_MAC_final(signing.get(), digest.data(), &size, digest.size()) != 1) {
    throw std::bad_alloc();
  }
  return "v1," + Base64({reinterpret_cast<const char*>(digest.data()), size});
}

}  // namespace idlegate

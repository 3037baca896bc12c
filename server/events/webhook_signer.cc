#include "server/events/webhook_signer.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <array>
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
  const std::string content = (id + '.' + timestamp + '.').append(body);
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), Unsigned(content), content.size(),
       digest.data(), &size);
  return "v1," + Base64({reinterpret_cast<const char*>(digest.data()), size});
}

}  // namespace idlegate

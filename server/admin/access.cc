#include "server/admin/access.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <strings.h>

#include <array>

#include "server/admin/parameters.h"

namespace idlegate::admin {
namespace {

bool SameButForCase(std::string_view a, std::string_view b) {
  return a.size() == b.size() && strncasecmp(a.data(), b.data(), a.size()) == 0;
}

auto Digest(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return digest;
}

// Digests are compared, so that the time taken does not tell even the token's length.
bool Bears(std::string_view authorization, std::string_view token) {
  constexpr std::string_view kScheme = "Bearer ";
  if (!SameButForCase(authorization.substr(0, kScheme.size()), kScheme)) return false;
  const size_t start = authorization.find_first_not_of(' ', kScheme.size());
  if (start == std::string_view::npos) return false;
  return CRYPTO_memcmp(Digest(authorization.substr(start)).data(), Digest(token).data(),
                       SHA256_DIGEST_LENGTH) == 0;
}

// Any other name could be one that a web site has pointed at this machine. Any port will do, since
// a tunnel changes it.
bool NamesLoopback(std::string_view host) {
  if (SameButForCase(host.substr(0, host.find(':')), "localhost")) return true;
  const auto address = ParseEndpoint(host);
  return address && address->is_loopback();
}

}  // namespace

std::optional<HttpResponse> AccessPolicy::Refusal(const HttpRequest& request,
                                                  Audience audience) const {
  const auto bears = [&request](const std::string& secret) {
    return !secret.empty() && request.authorization && Bears(*request.authorization, secret);
  };
  const bool is_public = audience == Audience::kProbe || audience == Audience::kBrowser;
  if (!is_public && bears(send_token)) {
    if (audience == Audience::kSender) return std::nullopt;
    return ErrorResponse(HttpStatus::kForbidden,
                         "admin.send_token allows only the routes that send");
  }
  const bool only_send_token_opens =
      audience == Audience::kSender && !send_token.empty() && !bound_to_loopback;
  if (!token.empty() || only_send_token_opens) {
    if (is_public || bears(token)) return std::nullopt;
    return ErrorResponse(
        HttpStatus::kUnauthorized,
        request.authorization ? "the token is wrong" : "this needs `Authorization: Bearer TOKEN`");
  }
  if (!bound_to_loopback) {
    if (audience == Audience::kProbe || audience == Audience::kScraper) return std::nullopt;
    return ErrorResponse(HttpStatus::kForbidden,
                         "admin.listen is not a loopback address, so only health and metrics are "
                         "served until admin.token is set");
  }
  // A load balancer sends a Host of its own choosing, and a probe's answer gives nothing away.
  if (audience != Audience::kProbe && request.host && !NamesLoopback(*request.host)) {
    return ErrorResponse(HttpStatus::kForbidden,
                         "without admin.token, Host must be localhost or a loopback address");
  }
  if (request.origin && !SameButForCase(*request.origin, "http://" + request.host.value_or(""))) {
    return ErrorResponse(HttpStatus::kForbidden,
                         "without admin.token, pages of another Origin are refused");
  }
  return std::nullopt;
}

}  // namespace idlegate::admin

#include "server/outbound/service_url.h"

#include <curl/curl.h>

#include <memory>
#include <stdexcept>

namespace idlegate {
namespace {

using CurlText = std::unique_ptr<char, void (*)(void*)>;

// The last @ before the path starts the host, but libcurl would take the first.
void EncodeAtSignsInCredentials(std::string& url) {
  const size_t start = url.find("://") + 3;
  size_t host = url.rfind('@', url.find_first_of("/?#", start));
  if (host == std::string::npos) return;
  for (size_t at = 0; (at = url.find('@', start)) < host; host += 2) url.replace(at, 1, "%40");
}

// Decoding by curl_url_get() would refuse control characters.
std::string PercentDecoded(const std::string& text) {
  int size = 0;
  const CurlText decoded(curl_easy_unescape(nullptr, text.c_str(), 0, &size), curl_free);
  return {decoded.get(), static_cast<size_t>(size)};
}

}  // namespace

ServiceUrl ServiceUrl::Parse(std::string text) {
  EncodeAtSignsInCredentials(text);
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  const CURLUcode code =
      curl_url_set(parsed.get(), CURLUPART_URL, text.c_str(), CURLU_NON_SUPPORT_SCHEME);
  if (code != CURLUE_OK) throw std::runtime_error(curl_url_strerror(code));
  const auto part = [&](CURLUPart which, const char* fallback = "") {
    char* value = nullptr;
    curl_url_get(parsed.get(), which, &value, CURLU_DEFAULT_PORT);
    const CurlText owner(value, curl_free);
    return std::string(value != nullptr ? value : fallback);
  };
  const std::string scheme = part(CURLUPART_SCHEME);
  return {.text = std::move(text),
          .tls = scheme == "https" || scheme == "rediss",
          .host = part(CURLUPART_HOST),
          .port = part(CURLUPART_PORT, "6379"),
          .user = PercentDecoded(part(CURLUPART_USER)),
          .password = PercentDecoded(part(CURLUPART_PASSWORD)),
          .path = part(CURLUPART_PATH)};
}

}  // namespace idlegate

#include "server/admin/client/api.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <exception>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "config/load.h"
#include "config/text.h"
#include "server/admin/client/terminal.h"

namespace idlegate::client {
namespace {

constexpr long kConnectSeconds = 5;
// Longer than the gateway takes to give up on an answer.
constexpr long kAnswerSeconds = 45;
constexpr size_t kMaxAnswer = size_t{64} << 20;
constexpr long kHttpOk = 200;
constexpr long kHttpUnauthorized = 401;

long StatusOf(CURL* curl) {
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  return status;
}

std::string CauseOfRefusal(long status, const std::string& body) {
  const Json answer = Json::parse(body, nullptr, false);
  if (!answer.contains("error") || !answer["error"].is_string()) {
    return fmt::format("the answer was HTTP {}; is this the admin port of a gateway?", status);
  }
  if (status == kHttpUnauthorized) {
    return "the gateway wants the admin.token that it is running with: give it with --token, "
           "$IDLEGATE_ADMIN_TOKEN or -c FILE";
  }
  return answer["error"];
}

}  // namespace

struct Api::Transfer {
  static size_t OnData(char* data, size_t, size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    if (transfer.on_piece == nullptr || StatusOf(transfer.curl) != kHttpOk) {
      return transfer.body.append(data, size).size() <= kMaxAnswer ? size : 0;
    }
    try {
      return (*transfer.on_piece)({data, size}) ? size : 0;
    } catch (...) {
      transfer.failure = std::current_exception();  // It must not pass through libcurl.
      return 0;
    }
  }

  CURL* curl;
  const std::function<bool(std::string_view)>* on_piece = nullptr;
  std::string body;
  std::exception_ptr failure;
};

Api::Api(const Common& common)
    : target_(FindTarget(common)), curl_(curl_easy_init(), curl_easy_cleanup) {
  if (!curl_) throw std::runtime_error("cannot start libcurl");
  if (config::HasControl(target_.token))
    throw std::runtime_error("the token has a control character");
}

Json Api::Call(const char* method, const std::string& path, std::string_view body) {
  Transfer transfer{curl_.get()};
  Perform(method, path, body, transfer);
  Json answer = Json::parse(transfer.body, nullptr, false);
  if (!answer.is_object()) throw std::runtime_error(CauseOfRefusal(kHttpOk, ""));
  return answer;
}

std::string Api::GetText(const std::string& path) {
  Transfer transfer{curl_.get()};
  Perform("GET", path, {}, transfer);
  return transfer.body;
}

void Api::Follow(const std::string& path, const std::function<bool(std::string_view)>& on_piece) {
  Transfer transfer{curl_.get(), &on_piece};
  Perform("GET", path, {}, transfer);
}

void Api::Perform(const char* method, const std::string& path, std::string_view body,
                  Transfer& transfer) {
  CURL* curl = curl_.get();
  curl_easy_reset(curl);
  curl_easy_setopt(curl, CURLOPT_URL, (target_.url + path).c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);  // An identity may be "..".
  curl_easy_setopt(curl, CURLOPT_PROXY, "");       // $http_proxy must not see the token.
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, transfer.on_piece == nullptr ? kAnswerSeconds : 0L);
  curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Transfer::OnData);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
  if (std::string_view(method) == "POST") {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, static_cast<long>(body.size()));
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.empty() ? "" : body.data());
  }
  if (!target_.token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, target_.token.c_str());
  }

  const CURLcode result = curl_easy_perform(curl);
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  const long status = StatusOf(curl);
  if (status == kHttpOk && (result == CURLE_OK || transfer.on_piece != nullptr)) return;
  if (result == CURLE_OK) throw std::runtime_error(CauseOfRefusal(status, transfer.body));
  throw std::runtime_error(
      fmt::format("no answer from {}: {}", MaskUrl(target_.url), curl_easy_strerror(result)));
}

std::string UrlEncode(std::string_view text) {
  const std::unique_ptr<char, void (*)(void*)> encoded(
      curl_easy_escape(nullptr, std::string(text).c_str(), static_cast<int>(text.size())),
      curl_free);
  return encoded.get();
}

std::string WithParameter(const std::string& path, std::string_view name, std::string_view value) {
  if (value.empty()) return path;
  const char separator = path.find('?') == std::string::npos ? '?' : '&';
  return fmt::format("{}{}{}={}", path, separator, name, UrlEncode(value));
}

std::string JsonText(const Json& value) {
  return value.dump(-1, ' ', true, Json::error_handler_t::replace);
}

int RunCommand(const Common& common, const std::function<void(Api&)>& command) {
  try {
    Api api(common);
    command(api);
    return 0;
  } catch (const std::exception& error) {
    PrintError(error.what());
    return 1;
  }
}

void Report(const Common& common, const Json& answer, std::string_view summary) {
  Print(common.json ? JsonText(answer) : Harmless(summary));
}

std::string ListenerOf(const Json& subject) {
  const std::string listener = subject.at("listener");
  return subject.contains("route") ? listener + "/" + subject.value("route", "") : listener;
}

}  // namespace idlegate::client

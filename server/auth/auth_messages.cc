#include "server/auth/auth_messages.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "config/duration.h"
#include "config/text.h"
#include "server/protocol/utf8.h"

namespace idlegate {
namespace {

void SetBytes(nlohmann::json& object, const std::string& key, const std::string& bytes) {
  if (IsUtf8(bytes)) {
    object[key] = bytes;
  } else {
    object[key + "_base64"] = Base64(bytes);
  }
}

bool ReadIdentity(const nlohmann::json& value, AuthAnswer& answer) {
  if (!value.is_string() && !value.is_number_integer()) return false;
  answer.identity = value.is_string() ? value.get<std::string>() : value.dump();
  return answer.identity->size() <= IdentityConfig::kMaxSize;
}

bool ReadTimeouts(const nlohmann::json& object, AuthAnswer& answer) {
  if (!object.is_object()) return false;
  for (const auto& [name, value] : object.items()) {
    const auto key = std::ranges::find(kOverridableTimeouts, name, &TimeoutKey::name);
    if (key == kOverridableTimeouts.end() || !value.is_string()) return false;
    std::string unused_cause;
    auto& timeout = answer.timeouts[key - kOverridableTimeouts.begin()];
    timeout = ParseTimeout(value.get<std::string>(), unused_cause);
    if (!timeout) return false;
  }
  return true;
}

bool ReadHeaders(const nlohmann::json& object, AuthAnswer& answer) {
  constexpr size_t kMostBytes = size_t{16} << 10;
  // PHP writes an empty map as a list.
  if (!object.is_object()) return object.is_array() && object.empty();
  size_t size = 0;
  for (const auto& [name, value] : object.items()) {
    if (value.is_structured() || !config::MayAddHeader(name)) return false;
    std::string text = value.is_string() ? value.get<std::string>()
                       : value.is_null() ? ""
                                         : value.dump();
    size += name.size() + text.size() + 4;
    if (config::HasControl(text) || size > kMostBytes) return false;
    answer.headers.emplace_back(name, std::move(text));
  }
  return true;
}

}  // namespace

std::string WriteAuthRequest(const EventFormat& format, const AuthRequest& request) {
  nlohmann::json body{{"node", format.node()},
                      {"session", format.FormatSessionId(request.session)},
                      {"listener", request.listener->name},
                      {"address", request.address.ToString()}};
  if (!request.listener->route.empty()) body["route"] = request.listener->route;
  if (!request.identity.empty()) SetBytes(body, "identity", std::string(request.identity.text()));
  if (!request.frame.empty()) SetBytes(body, "frame", request.frame);
  for (const auto& [name, value] : request.fields) SetBytes(body, name, value);
  for (const auto& [name, value] : request.headers) {
    nlohmann::json& header = body["headers"][name];
    const char* separator = name == "cookie" ? "; " : ", ";
    if (header.is_null()) {
      header = value;
    } else {
      header.get_ref<std::string&>().append(separator).append(value);
    }
  }
  return body.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::optional<AuthAnswer> ReadAuthAnswer(std::string_view body, std::string& cause) {
  AuthAnswer answer{.admitted = true};
  const size_t start = body.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  if (start == std::string_view::npos || body[start] != '{') return answer;

  auto json = nlohmann::json::parse(body, nullptr, false);
  if (!json.is_object()) {
    cause = "its answer is not valid JSON of at most 64 KiB";
  } else if (!json["identity"].is_null() && !ReadIdentity(json["identity"], answer)) {
    cause = "`identity` in its answer is not a string of at most 256 bytes";
  } else if (!json["timeouts"].is_null() && !ReadTimeouts(json["timeouts"], answer)) {
    cause = R"(`timeouts` in its answer does not map timeouts to durations, as in {"idle": "5m"})";
  } else if (!json["headers"].is_null() && !ReadHeaders(json["headers"], answer)) {
    cause = "`headers` in its answer is not at most 16 KiB of headers that the gateway may set";
  } else {
    return answer;
  }
  return std::nullopt;
}

AuthAnswer ReadAuthDenial(long status, std::string_view challenge) {
  constexpr size_t kLongestChallenge = 4096;
  AuthAnswer answer;
  if (status == 401) answer.rejection.kind = Rejection::Kind::kUnauthenticated;
  if (challenge.size() <= kLongestChallenge && !config::HasControl(challenge)) {
    answer.rejection.challenge = challenge;
  }
  return answer;
}

}  // namespace idlegate

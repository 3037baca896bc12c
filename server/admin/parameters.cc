#include "server/admin/parameters.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <vector>

#include "config/duration.h"
#include "server/admin/json_body.h"

namespace idlegate::admin {
namespace {

// These bodies are a line long. The cap also bounds their nesting.
constexpr size_t kMaxJsonBody = 4096;
constexpr std::chrono::seconds kDefaultShedTime{5};

Json ParseBody(std::string_view body, const std::vector<std::string_view>& keys) {
  if (body.size() > kMaxJsonBody) {
    throw HttpError(HttpStatus::kTooLarge, "a JSON body may have at most 4 KiB");
  }
  Json value = body.empty() ? Json::object() : ParseJson(body);
  RequireObject(value, "the body", keys);
  return value;
}

// A bare number reaches the parser as text, and gets its hint about units.
std::string TextOf(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

Duration ParseWith(decltype(&ParseDuration) parse, std::string_view name, std::string_view text) {
  std::string cause;
  const auto duration = parse(text, cause);
  if (!duration) BadRequest(fmt::format("{}: {}", name, cause));
  return *duration;
}

std::optional<Duration> OverOf(const Json& body) {
  if (!body.contains("over")) return std::nullopt;
  return ParseDelay("over", TextOf(body["over"]));
}

}  // namespace

std::optional<uint64_t> ParseWholeNumber(std::string_view text) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

std::optional<Address> ParseEndpoint(std::string_view text) {
  if (auto bare = Address::Parse(text)) return bare;
  std::optional<uint64_t> port = 0;
  if (const size_t colon = text.rfind(':'); colon != text.npos && !text.ends_with(']')) {
    port = ParseWholeNumber(text.substr(colon + 1));
    text = text.substr(0, colon);
  }
  if (!port || *port > UINT16_MAX) return std::nullopt;
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  return Address::Parse(text, static_cast<uint16_t>(*port));
}

size_t PageSize(const HttpRequest& request) {
  const auto text = request.FilledParameter("limit");
  if (!text) return kDefaultPageSize;
  const uint64_t limit = ParseWholeNumber(*text).value_or(0);
  if (limit == 0) BadRequest("limit must be a whole number above 0");
  return std::min(limit, kMaxPageSize);
}

Duration ParseDelay(std::string_view name, std::string_view text) {
  const Duration delay = ParseWith(ParseDuration, name, text);
  if (delay == kOff) BadRequest(fmt::format("{} cannot be off", name));
  return delay;
}

TimeoutOverrides ParseOverrideBody(std::string_view body) {
  const Json timeouts = ParseBody(body, {"timeouts"})["timeouts"];
  std::vector<std::string_view> names(kOverridableTimeouts.size());
  std::ranges::transform(kOverridableTimeouts, names.begin(), &TimeoutKey::name);
  RequireObject(timeouts, "timeouts", names);

  TimeoutOverrides overrides;
  for (size_t i = 0; i < names.size(); ++i) {
    if (!timeouts.contains(names[i])) continue;
    const std::string name = fmt::format("timeouts.{}", names[i]);
    overrides[i] = ParseWith(ParseTimeout, name, TextOf(timeouts[names[i]]));
  }
  return overrides;
}

std::optional<Duration> ParseDrainBody(std::string_view body) {
  return OverOf(ParseBody(body, {"over"}));
}

ShedRequest ParseShedBody(std::string_view body) {
  Json fields = ParseBody(body, {"percent", "over"});
  const double percent = fields["percent"].is_number() ? fields["percent"].get<double>() : 0;
  if (percent <= 0 || percent > 100) BadRequest("percent must be a number above 0, up to 100");
  return {percent, OverOf(fields).value_or(kDefaultShedTime)};
}

}  // namespace idlegate::admin

#include "server/admin/json_body.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "server/admin/http_message.h"

namespace idlegate::admin {

void BadRequest(const std::string& cause) { throw HttpError(HttpStatus::kBadRequest, cause); }

Json ParseJson(std::string_view body, const Json::parser_callback_t& watch) {
  // The library's message ends with the whole of the token that it was reading.
  constexpr size_t kLongestCause = 300;
  try {
    return Json::parse(body, watch);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    BadRequest(
        fmt::format("the body is not JSON:{}", what.substr(what.find(']') + 1, kLongestCause)));
  }
}

void RequireObject(const Json& value, std::string_view name,
                   const std::vector<std::string_view>& keys) {
  if (!value.is_object()) BadRequest(fmt::format("{} must be a JSON object", name));
  for (const auto& item : value.items()) {
    if (std::ranges::find(keys, item.key()) == keys.end()) {
      BadRequest(
          fmt::format("unknown key `{}`: {} takes {}", item.key(), name, fmt::join(keys, ", ")));
    }
  }
}

}  // namespace idlegate::admin

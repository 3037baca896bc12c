// What the readers of JSON bodies share. Each throws an HttpError that names the cause.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace idlegate::admin {

using Json = nlohmann::json;

[[noreturn]] void BadRequest(const std::string& cause);
// `watch` sees each value before it is stored, and may throw.
Json ParseJson(std::string_view body, const Json::parser_callback_t& watch = nullptr);
// It may have no key but `keys`.
void RequireObject(const Json& value, std::string_view name,
                   const std::vector<std::string_view>& keys);

}  // namespace idlegate::admin

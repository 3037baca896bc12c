// Reads the values that requests carry. What throws, throws an HttpError that names the cause.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "config/timeouts.h"
#include "server/admin/http_message.h"
#include "server/net/address.h"

namespace idlegate::admin {

inline constexpr size_t kDefaultPageSize = 100;
inline constexpr size_t kMaxPageSize = 1000;

std::optional<uint64_t> ParseWholeNumber(std::string_view text);
// "10.0.0.1", "::1" or "[::1]", whose port is then 0; or "10.0.0.1:80" or "[::1]:80".
std::optional<Address> ParseEndpoint(std::string_view text);

// The `limit` of a query, lowered to kMaxPageSize.
size_t PageSize(const HttpRequest& request);
// A duration that may be zero and may not be off. `name` is for the error.
Duration ParseDelay(std::string_view name, std::string_view text);

struct ShedRequest {
  double percent = 0;
  Duration over{};
};

// {"timeouts": {"idle": "5m"}}
TimeoutOverrides ParseOverrideBody(std::string_view body);
// {"over": "1m"}, or nothing.
std::optional<Duration> ParseDrainBody(std::string_view body);
// {"percent": 20, "over": "1m"}
ShedRequest ParseShedBody(std::string_view body);

}  // namespace idlegate::admin

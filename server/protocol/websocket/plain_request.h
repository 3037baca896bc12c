// The rules for a request that is not an upgrade, under `websocket.http: relay`.
#pragma once

#include <optional>

#include "config/regex.h"
#include "server/protocol/http/http_head.h"
#include "server/protocol/protocol.h"

namespace idlegate {

// Whether `request` is for one of the paths that `paths` allows. With no regex, all are.
bool AllowsPlainRequest(const std::optional<Regex>& paths, const HttpHead& request);
// Refuses one whose end, or whose host, an upstream could see differently.
std::optional<Opening> FindAmbiguity(const HttpHead& request);
// Leaves Opening::size to the caller. The response ends the connection, so it is a refusal.
Opening JudgePlainResponse(const ListenerConfig& config, const HttpHead& response);

}  // namespace idlegate

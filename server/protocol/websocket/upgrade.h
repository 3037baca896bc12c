// The HTTP side of a WebSocket: judges the request, and answers it or rewrites it for the upstream.
#pragma once

#include <string>
#include <string_view>

#include "config/config.h"
#include "server/protocol/http/http_head.h"
#include "server/protocol/protocol.h"

namespace idlegate {

// Both leave Opening::size to the caller.
Opening JudgeUpgradeRequest(const ListenerConfig& config, const HttpHead& request,
                            const Address& peer, bool ready);
Opening JudgeUpgradeResponse(const ListenerConfig& config, const HttpHead& response);

// For a reconnect. The first puts the subprotocol that `response` chose first in the request.
std::string WithAgreedSubprotocol(std::string_view request, std::string_view response);
std::string MarkedResumed(std::string_view request, std::string_view session);

// A whole plain-text response. `status` is as in "400 Bad Request"; `fields` are whole lines.
std::string PlainHttpResponse(std::string_view status, std::string_view text,
                              std::string_view fields = {});

// Refuses a request with a response that gives the cause.
Opening RefuseUpgrade(std::string_view status, std::string_view cause,
                      std::string_view fields = {});

}  // namespace idlegate

// Admits a client: its greeting, the auth hook, the upstream's answer, the claim on its identity.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "server/session/step.h"

namespace idlegate::handshake {

void TransportReady(Step& step, std::string certificate_name);
// Each returns how much of `input` it took.
size_t Greeting(Step& step, std::span<char> input);
size_t Answer(Step& step, std::span<char> input);
void Authorized(Step& step, bool admitted, const std::optional<std::string>& identity);
void Claimed(Step& step, bool granted);

}  // namespace idlegate::handshake

// The JSON that goes to the auth hook and comes back.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/events/event_format.h"

namespace idlegate {

std::string WriteAuthRequest(const EventFormat& format, const AuthRequest& request);

// Reads the body of a 2xx. One that does not start as a JSON object only admits. On failure,
// `cause` says what is wrong, and quotes nothing of the body.
std::optional<AuthAnswer> ReadAuthAnswer(std::string_view body, std::string& cause);

// The answer for a 4xx.
AuthAnswer ReadAuthDenial(long status, std::string_view challenge);

}  // namespace idlegate

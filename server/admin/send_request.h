// Reads the body of POST /send.
#pragma once

#include <string_view>
#include <vector>

#include "server/control/broadcast.h"

namespace idlegate::admin {

struct SendRequest {
  static constexpr size_t kMaxMessages = 1000;
  static constexpr size_t kMaxIdentities = 10'000;  // In all messages together.

  std::vector<Broadcast::Message> messages;
  bool array = false;
};

// Throws an HttpError that names the cause.
SendRequest ParseSendBody(std::string_view body);

}  // namespace idlegate::admin

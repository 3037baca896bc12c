// The form in which a broadcast and its outcome go between nodes.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/control/broadcast.h"

namespace idlegate {

std::string EncodeBroadcast(const Broadcast& broadcast);
// Throws std::runtime_error if the bytes are damaged.
BroadcastPtr DecodeBroadcast(std::string_view bytes);

std::string EncodeReaches(const Reaches& reaches);
// Reads what `count` messages reached on `node`. Empty if the bytes are damaged.
std::optional<Reaches> DecodeReaches(std::string_view bytes, size_t count, const std::string& node);

}  // namespace idlegate

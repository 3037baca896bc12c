// A listener's settings as text, which a takeover carries to a process of another release.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "config/listener.h"

namespace idlegate {

// Dotted keys and their values, both in printable ASCII. Secrets are not masked.
using ListenerSettings = std::vector<std::pair<std::string, std::string>>;

// Every member that the table of keys names, derived ones included.
ListenerSettings SaveListener(ListenerConfig listener);

// The listener that was saved. It opens no file and applies no rule between keys. A key that this
// release does not know is ignored, and a missing one leaves its member at its initial value.
// Throws std::runtime_error for a value that the member cannot hold.
ListenerConfig RestoreListener(const ListenerSettings& settings, ProtocolList protocols);

}  // namespace idlegate

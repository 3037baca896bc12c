// The types of other modules, as the handoff format holds them.
#pragma once

#include <memory>

#include "server/control/session_directory.h"
#include "server/control/transfer.h"
#include "server/handoff/archive.h"
#include "server/worker/observer.h"

namespace idlegate::handoff {

void Fields(Archive& archive, HostPort& where);
// All but the TLS settings, since no session with TLS moves. Never null.
void Fields(Archive& archive, std::shared_ptr<const ListenerConfig>& listener);

void Fields(Archive& archive, Address& address);
void Fields(Archive& archive, Identity& identity);
void Fields(Archive& archive, CloseReason& reason);
void Fields(Archive& archive, SessionSnapshot& session);

void Fields(Archive& archive, SessionEvent& event);
void Fields(Archive& archive, SessionQuery& query);
void Fields(Archive& archive, SessionPage& page);
void Fields(Archive& archive, SessionCommand& command);
void Fields(Archive& archive, CommandResult& result);

}  // namespace idlegate::handoff

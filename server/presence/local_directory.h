// Presence and commands for the identities on this node.
#pragma once

#include "server/control/session_directory.h"
#include "server/events/event_log.h"
#include "server/presence/presence.h"
#include "server/presence/presence_directory.h"

namespace idlegate {

// Returns a handler to call `parts` times, which gives `done` the results added up.
PresenceDirectory::ResultHandler JoinResults(size_t parts, PresenceDirectory::ResultHandler done);

class LocalDirectory final : public PresenceDirectory {
 public:
  LocalDirectory(const EventFormat& format, const EventLog& log, const Presence& presence)
      : format_(format), log_(log), presence_(presence) {}

  void set_sessions(SessionDirectory& sessions) { sessions_ = &sessions; }

  void List(const std::string& after, size_t limit, PageHandler done) override;
  void Find(const std::string& identity, PageHandler done) override;
  void Execute(IdentityCommand command, ResultHandler done) override;
  void Send(const BroadcastPtr& broadcast, ReachHandler done) override;
  void CloseAsReplaced(SessionId session);

 private:
  void AddTo(PresencePage& page, std::string_view identity) const;

  const EventFormat& format_;
  const EventLog& log_;
  const Presence& presence_;
  SessionDirectory* sessions_ = nullptr;
};

}  // namespace idlegate

// Says who is online and gives commands by identity, on this node or on any.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "server/control/broadcast.h"

namespace idlegate {

struct PresenceRecord {
  static constexpr size_t kMaxSessions = 32;

  struct Session {
    std::string id;  // BOOT-HEX.
    std::string node;
  };

  std::string identity;
  std::string since;              // The `time` of its `online`.
  std::vector<Session> sessions;  // Each node's newest kMaxSessions. None during `offline_grace`.
};

struct PresencePage {
  std::string error;                       // If not empty, Redis could not be asked.
  std::vector<PresenceRecord> identities;  // In byte order.
  bool more = false;
  uint64_t seq = 0;       // This node's last event that the page reflects.
  std::string stream_id;  // With Redis: likewise, the last entry of the shared stream.
};

struct IdentityCommand {
  // The values of this and of Status go between nodes.
  enum class Kind : uint8_t { kKick, kSend };

  Kind kind = Kind::kKick;
  std::string identity;
  std::string body;  // Of kSend.
};

struct IdentityResult {
  // The order matters: the status for several sessions is the highest of theirs.
  enum class Status : uint8_t { kNotFound, kRefused, kBusy, kUnavailable, kDone };

  Status status = Status::kNotFound;
  std::string cause;    // Of kRefused, kBusy and kUnavailable.
  size_t sessions = 0;  // How many took the command.
};

// Used from the control loop, which is also where each `done` runs, at once or later.
class PresenceDirectory {
 public:
  using PageHandler = std::function<void(PresencePage)>;
  using ResultHandler = std::function<void(IdentityResult)>;

  virtual ~PresenceDirectory() = default;

  // The identities that sort after `after`.
  virtual void List(const std::string& after, size_t limit, PageHandler done) = 0;
  // The page has that identity, or none if it is offline.
  virtual void Find(const std::string& identity, PageHandler done) = 0;
  virtual void Execute(IdentityCommand command, ResultHandler done) = 0;
  virtual void Send(const BroadcastPtr& broadcast, ReachHandler done) = 0;
};

}  // namespace idlegate

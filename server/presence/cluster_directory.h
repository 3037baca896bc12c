// Presence, commands and claims for the identities on every node.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "server/events/codec.h"
#include "server/presence/cluster_store.h"
#include "server/presence/local_directory.h"

namespace idlegate {

// While Redis is away, it still answers for the identities that this node holds.
class ClusterDirectory final : public PresenceDirectory {
 public:
  ClusterDirectory(EventLoop& loop, const EventFormat& format, const EventLog& log,
                   LocalDirectory& local, ClusterStore& redis)
      : loop_(loop), format_(format), log_(log), local_(local), redis_(redis) {}

  void List(const std::string& after, size_t limit, PageHandler done) override;
  void Find(const std::string& identity, PageHandler done) override;
  void Execute(IdentityCommand command, ResultHandler done) override;
  void Send(const BroadcastPtr& broadcast, ReachHandler done) override;

  // Granted unless Redis says that another node has or claims the identity.
  void Claim(const Identity& identity, std::function<void(ClaimOutcome)> done);
  void DropClaim(const Identity& identity);

  // From another node, or from the script.
  void OnMessage(std::string_view message);

 private:
  // A command that another node has yet to answer.
  struct Errand {
    std::string boot;
    std::string message;
    ResultHandler done;
    std::unique_ptr<Alarm> deadline;
    std::unique_ptr<Alarm> retry;
  };

  struct Peer {
    std::string boot;
    std::string name;
    std::vector<std::string_view> identities;  // Of a broadcast: those that it has sessions of.
  };

  void SendToPeers(const BroadcastPtr& broadcast, const ReachHandler& done);
  void SendToPeer(const BroadcastPtr& broadcast, const Peer& peer, const ReachHandler& done);
  void SendByIdentity(const BroadcastPtr& broadcast, const Peer& peer, const ReachHandler& done);
  void Query(std::string_view verb, RedisWords arguments, size_t limit, PageHandler done);
  void StartErrand(const std::string& boot, const IdentityCommand& command, ResultHandler done);
  void TellErrand(uint64_t id);
  void EndErrand(uint64_t id, IdentityResult result);
  void RunCommand(Decoder& in);
  void Reply(const std::string& asker, std::string message);

  EventLoop& loop_;
  const EventFormat& format_;
  const EventLog& log_;
  LocalDirectory& local_;
  ClusterStore& redis_;
  std::map<uint64_t, Errand> errands_;
  // From the clock, so that an answer meant for the process before a handoff matches nothing.
  uint64_t last_errand_ = loop_.Now().time_since_epoch().count();
};

}  // namespace idlegate

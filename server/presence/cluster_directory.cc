#include "server/presence/cluster_directory.h"

#include <spdlog/spdlog.h>

#include <set>

#include "server/control/single_sends.h"
#include "server/presence/broadcast_codec.h"

namespace idlegate {
namespace {

constexpr const char* kRedisAway = "Redis is unavailable";
constexpr Duration kErrandTimeout = std::chrono::seconds(3);
constexpr Duration kErrandRetry = std::chrono::milliseconds(100);
// How long a node that has begun a broadcast may take. The admin API waits 30 s for an answer.
constexpr Duration kBroadcastTimeout = std::chrono::seconds(25);
constexpr const char* kNodeSilent = "the node did not answer";

PresenceRecord ReadRecord(const RedisReply& reply) {
  PresenceRecord record{reply[0].text, reply[1].text};
  for (const RedisReply& session : reply[2].items) {
    record.sessions.push_back({session[0].text, session[1].text});
  }
  return record;
}

Reach ReachOf(const IdentityResult& result, const std::string& node) {
  using Status = IdentityResult::Status;
  Reach reach{.sessions = result.sessions, .behind = result.status == Status::kBusy ? 1U : 0U};
  if (result.status == Status::kRefused) reach.Refuse(result.cause);
  if (result.status == Status::kUnavailable) reach.unreached = {{node, kNodeSilent}};
  return reach;
}

// Adds `unreached` to the result of each message for a prefix, a listener or one of `identities`.
Reaches Missed(const Broadcast& broadcast, const std::vector<std::string_view>& identities,
               const Reach::Unreached& unreached) {
  Reaches reaches(broadcast.messages().size());
  for (size_t i = 0; i < reaches.size(); ++i) {
    if (broadcast.messages()[i].to == Broadcast::Message::To::kIdentities) continue;
    reaches[i].unreached = {unreached};
  }
  for (const std::string_view identity : identities) {
    Broadcast::Choice choice;
    broadcast.ChooseForIdentity(identity, choice);
    for (const uint32_t message : choice) reaches[message].unreached = {unreached};
  }
  return reaches;
}

}  // namespace

void ClusterDirectory::List(const std::string& after, size_t limit, PageHandler done) {
  Query("list", {after, std::to_string(limit + 1)}, limit, std::move(done));
}

void ClusterDirectory::Find(const std::string& identity, PageHandler done) {
  Query("find", {identity}, 1, [this, identity, done = std::move(done)](PresencePage shared) {
    if (shared.error.empty()) return done(std::move(shared));
    local_.Find(identity, [&](PresencePage own) {
      done(own.identities.empty() ? std::move(shared) : std::move(own));
    });
  });
}

void ClusterDirectory::Query(std::string_view verb, RedisWords arguments, size_t limit,
                             PageHandler done) {
  RedisLink* link = redis_.link();
  if (link == nullptr) return done({.error = kRedisAway});
  link->Run(
      verb, std::move(arguments), [this, limit, done = std::move(done)](const RedisReply* reply) {
        if (reply == nullptr) return done({.error = kRedisAway});
        const std::vector<RedisReply>& records = (*reply)[1].items;
        PresencePage page{
            .more = records.size() > limit, .seq = log_.last_seq(), .stream_id = (*reply)[0].text};
        for (size_t i = 0; i < std::min(limit, records.size()); ++i) {
          page.identities.push_back(ReadRecord(records[i]));
        }
        done(std::move(page));
      });
}

void ClusterDirectory::Execute(IdentityCommand command, ResultHandler done) {
  const std::string identity = command.identity;
  Find(identity, [this, command = std::move(command), done = std::move(done)](PresencePage page) {
    if (!page.error.empty()) {
      return done({IdentityResult::Status::kUnavailable, std::move(page.error)});
    }
    std::set<std::string> others;
    for (const PresenceRecord& record : page.identities) {
      for (const auto& session : record.sessions) {
        others.insert(session.id.substr(0, session.id.find('-')));
      }
    }
    others.erase(format_.boot());
    const ResultHandler join = JoinResults(others.size() + 1, done);
    for (const std::string& boot : others) StartErrand(boot, command, join);
    local_.Execute(command, join);
  });
}

void ClusterDirectory::Send(const BroadcastPtr& broadcast, ReachHandler done) {
  const ReachHandler join = JoinReaches(2, std::move(done));
  SendToPeers(broadcast, join);
  local_.Send(broadcast, join);
}

void ClusterDirectory::SendToPeers(const BroadcastPtr& broadcast, const ReachHandler& done) {
  const std::vector<std::string_view> identities = broadcast->Identities();
  const auto with_peers = [=, this](const RedisReply* reply) {
    if (reply == nullptr) return done(Missed(*broadcast, identities, {.cause = kRedisAway}));
    std::vector<Peer> peers;
    for (const RedisReply& node : reply->items) {
      Peer peer{node[0].text, node[1].text};
      for (const RedisReply& place : node[2].items) {
        const auto index = static_cast<size_t>(place.number);
        if (index < identities.size()) peer.identities.push_back(identities[index]);
      }
      if (peer.identities.empty() && broadcast->names_every_receiver()) continue;
      peers.push_back(std::move(peer));
    }
    if (peers.empty()) return done(Reaches(broadcast->messages().size()));
    const ReachHandler join = JoinReaches(peers.size(), done);
    for (const Peer& peer : peers) SendToPeer(broadcast, peer, join);
  };
  RedisLink* link = redis_.link();
  if (link == nullptr) return with_peers(nullptr);
  link->Run("peers", {identities.begin(), identities.end()}, with_peers);
}

// A broadcast goes as a command to the empty identity, which nobody has. A node that knows no
// broadcasts thus says kNotFound at once, where it would pass over a new kind of message in
// silence.
void ClusterDirectory::SendToPeer(const BroadcastPtr& broadcast, const Peer& peer,
                                  const ReachHandler& done) {
  const auto answered = [=, this](const IdentityResult& result) {
    if (result.status == IdentityResult::Status::kNotFound) {
      return SendByIdentity(broadcast, peer, done);
    }
    auto reaches = result.status == IdentityResult::Status::kDone
                       ? DecodeReaches(result.cause, broadcast->messages().size(), peer.name)
                       : std::nullopt;
    done(reaches ? std::move(*reaches)
                 : Missed(*broadcast, peer.identities, {peer.name, kNodeSilent}));
  };
  StartErrand(peer.boot, {IdentityCommand::Kind::kSend, "", EncodeBroadcast(*broadcast)}, answered);
}

void ClusterDirectory::SendByIdentity(const BroadcastPtr& broadcast, const Peer& peer,
                                      const ReachHandler& done) {
  const ReachHandler join = JoinReaches(2, done);
  join(Missed(*broadcast, {}, {peer.name, "its release sends only to identities"}));
  const auto choose = [broadcast, identities = peer.identities](size_t receiver) {
    Broadcast::Choice choice;
    broadcast->ChooseForIdentity(identities[receiver], choice);
    return choice;
  };
  const auto send = [this, peer](size_t receiver, const std::string& body,
                                 std::function<void(Reach)> sent) {
    StartErrand(peer.boot,
                {IdentityCommand::Kind::kSend, std::string(peer.identities[receiver]), body},
                [node = peer.name, sent = std::move(sent)](const IdentityResult& result) {
                  sent(ReachOf(result, node));
                });
  };
  SendSingly({broadcast, peer.identities.size(), choose, send}, join);
}

void ClusterDirectory::Claim(const Identity& identity, std::function<void(ClaimOutcome)> done) {
  using enum ClaimOutcome;
  RedisLink* link = redis_.link();
  if (link == nullptr) return done(kGranted);
  link->Run("claim", {std::string(identity.text())},
            [done = std::move(done)](const RedisReply* reply) {
              const int64_t answer = reply != nullptr ? reply->number : 1;
              done(answer > 0 ? kGranted : answer == 0 ? kTaken : kContested);
            });
}

void ClusterDirectory::DropClaim(const Identity& identity) {
  if (RedisLink* link = redis_.link()) link->Run("unclaim", {std::string(identity.text())}, {});
}

void ClusterDirectory::OnMessage(std::string_view message) {
  if (message.empty()) return;
  try {
    Decoder in(message);
    const std::string_view kind = in.Text();
    if (kind == "replace") {
      if (const auto id = format_.ParseSessionId(in.Text())) local_.CloseAsReplaced(*id);
    } else if (kind == "command") {
      RunCommand(in);
    } else if (kind == "sending") {
      const auto errand = errands_.find(in.Number());
      if (errand != errands_.end()) errand->second.deadline->SetIn(kBroadcastTimeout);
    } else if (kind == "result") {
      const uint64_t id = in.Number();
      EndErrand(id,
                {in.Choice(IdentityResult::Status::kDone), std::string(in.Text()), in.Number()});
    }
  } catch (const std::runtime_error& error) {
    spdlog::debug("ignored a message from Redis: {}", error.what());
  }
}

void ClusterDirectory::StartErrand(const std::string& boot, const IdentityCommand& command,
                                   ResultHandler done) {
  const uint64_t id = ++last_errand_;
  Encoder out;
  out.Text("command").Text(format_.boot()).Number(id);
  out.Choice(command.kind).Text(command.identity).Text(command.body);
  Errand& errand = errands_[id] = {boot, out.Take(), std::move(done)};
  errand.retry = std::make_unique<Alarm>(loop_, [this, id] { TellErrand(id); });
  errand.deadline = std::make_unique<Alarm>(loop_, [this, id] {
    EndErrand(id, {IdentityResult::Status::kUnavailable, "the identity's node did not answer"});
  });
  errand.deadline->SetIn(kErrandTimeout);
  TellErrand(id);
}

void ClusterDirectory::TellErrand(uint64_t id) {
  Errand& errand = errands_.at(id);
  RedisLink* link = redis_.link();
  if (link == nullptr) return errand.retry->SetIn(kErrandRetry);
  link->Tell(errand.boot, errand.message, [this, id](const RedisReply* heard) {
    // A node has no subscriber for a moment in a takeover. An unheard command is safe to repeat.
    const auto waiting = errands_.find(id);
    if (waiting != errands_.end() && heard != nullptr && heard->number == 0) {
      waiting->second.retry->SetIn(kErrandRetry);
    }
  });
}

void ClusterDirectory::EndErrand(uint64_t id, IdentityResult result) {
  if (const auto errand = errands_.extract(id)) errand.mapped().done(std::move(result));
}

void ClusterDirectory::RunCommand(Decoder& in) {
  const std::string asker(in.Text());
  const uint64_t id = in.Number();
  IdentityCommand command{in.Choice(IdentityCommand::Kind::kSend), std::string(in.Text()),
                          std::string(in.Text())};
  const auto answer = [this, asker, id](const IdentityResult& result) {
    Encoder out;
    out.Text("result").Number(id);
    out.Choice(result.status).Text(result.cause).Number(result.sessions);
    Reply(asker, out.Take());
  };
  if (!command.identity.empty() || command.kind != IdentityCommand::Kind::kSend) {
    return local_.Execute(std::move(command), answer);
  }
  const BroadcastPtr broadcast = DecodeBroadcast(command.body);
  Reply(asker, Encoder().Text("sending").Number(id).Take());
  local_.Send(broadcast, [answer](const Reaches& reaches) {
    answer({IdentityResult::Status::kDone, EncodeReaches(reaches)});
  });
}

void ClusterDirectory::Reply(const std::string& asker, std::string message) {
  if (RedisLink* link = redis_.link()) link->Tell(asker, std::move(message), {});
}

}  // namespace idlegate

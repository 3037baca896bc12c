#include "server/presence/cluster_directory.h"

#include <spdlog/spdlog.h>

#include <set>

namespace idlegate {
namespace {

constexpr const char* kRedisAway = "Redis is unavailable";
constexpr Duration kErrandTimeout = std::chrono::seconds(3);
constexpr Duration kErrandRetry = std::chrono::milliseconds(100);

PresenceRecord ReadRecord(const RedisReply& reply) {
  PresenceRecord record{reply[0].text, reply[1].text};
  for (const RedisReply& session : reply[2].items) {
    record.sessions.push_back({session[0].text, session[1].text});
  }
  return record;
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
    // Nobody listens for a moment during a handoff. What nobody heard is safe to repeat.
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
  local_.Execute(
      {in.Choice(IdentityCommand::Kind::kSend), std::string(in.Text()), std::string(in.Text())},
      [this, asker, id](const IdentityResult& result) {
        Encoder out;
        out.Text("result").Number(id);
        out.Choice(result.status).Text(result.cause).Number(result.sessions);
        if (RedisLink* link = redis_.link()) link->Tell(asker, out.Take(), {});
      });
}

}  // namespace idlegate

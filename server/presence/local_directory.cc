#include "server/presence/local_directory.h"

#include <memory>

namespace idlegate {
namespace {

IdentityResult ToIdentityResult(CommandResult result) {
  using Status = IdentityResult::Status;
  switch (result.status) {
    case CommandResult::Status::kDone:
      return {.status = Status::kDone, .sessions = 1};
    case CommandResult::Status::kRefused:
      return {Status::kRefused, std::move(result.cause)};
    case CommandResult::Status::kBusy:
      return {Status::kBusy, std::move(result.cause)};
    case CommandResult::Status::kNotFound:
      break;
  }
  return {};
}

}  // namespace

PresenceDirectory::ResultHandler JoinResults(size_t parts, PresenceDirectory::ResultHandler done) {
  struct Tally {
    size_t left;
    PresenceDirectory::ResultHandler done;
    IdentityResult sum;
  };
  return [tally = std::make_shared<Tally>(Tally{parts, std::move(done)})](IdentityResult part) {
    tally->sum.sessions += part.sessions;
    if (part.status > tally->sum.status) {
      tally->sum.status = part.status;
      tally->sum.cause = std::move(part.cause);
    }
    if (--tally->left == 0) tally->done(std::move(tally->sum));
  };
}

void LocalDirectory::List(const std::string& after, size_t limit, PageHandler done) {
  PresencePage page{.seq = log_.last_seq()};
  Identity next = presence_.Next(after);
  for (; !next.empty() && page.identities.size() < limit; next = presence_.Next(next.text())) {
    AddTo(page, next.text());
  }
  page.more = !next.empty();
  done(std::move(page));
}

void LocalDirectory::Find(const std::string& identity, PageHandler done) {
  PresencePage page{.seq = log_.last_seq()};
  AddTo(page, identity);
  done(std::move(page));
}

void LocalDirectory::Execute(IdentityCommand command, ResultHandler done) {
  const auto holding = presence_.Find(command.identity, SIZE_MAX);
  if (!holding || holding->sessions.empty()) return done({});
  const ResultHandler join = JoinResults(holding->sessions.size(), std::move(done));
  const auto kind = command.kind == IdentityCommand::Kind::kKick ? SessionCommand::Kind::kClose
                                                                 : SessionCommand::Kind::kSend;
  for (const SessionId session : holding->sessions) {
    sessions_->Execute({.kind = kind, .session = session, .body = command.body},
                       [join](CommandResult result) { join(ToIdentityResult(std::move(result))); });
  }
}

void LocalDirectory::Send(const BroadcastPtr& broadcast, ReachHandler done) {
  if (!broadcast->names_every_receiver())
    return sessions_->Send(broadcast, nullptr, std::move(done));
  const auto named = std::make_shared<std::vector<SessionId>>();
  for (const std::string_view identity : broadcast->Identities()) {
    if (const auto holding = presence_.Find(identity, SIZE_MAX)) {
      named->insert(named->end(), holding->sessions.begin(), holding->sessions.end());
    }
  }
  sessions_->Send(broadcast, named, std::move(done));
}

void LocalDirectory::CloseAsReplaced(SessionId session) {
  sessions_->Execute(
      {.kind = SessionCommand::Kind::kClose, .session = session, .reason = CloseReason::kReplaced},
      [](const CommandResult&) {});
}

void LocalDirectory::AddTo(PresencePage& page, std::string_view identity) const {
  const auto holding = presence_.Find(identity, PresenceRecord::kMaxSessions);
  if (!holding) return;
  PresenceRecord record{std::string(identity), format_.FormatTime(holding->since)};
  for (const SessionId session : holding->sessions) {
    record.sessions.push_back({format_.FormatSessionId(session), format_.node()});
  }
  page.identities.push_back(std::move(record));
}

}  // namespace idlegate

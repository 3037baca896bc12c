#include "server/control/session_directory.h"

#include "server/control/single_sends.h"

namespace idlegate {
namespace {

constexpr size_t kReceiversPerPage = 1000;

Reach Unanswered() { return {.unreached = {{.cause = std::string(kProcessSilent)}}}; }

Reach ReachOf(const CommandResult& result) {
  using Status = CommandResult::Status;
  if (!result.answered) return Unanswered();
  Reach reach{.sessions = result.status == Status::kDone ? 1U : 0U,
              .behind = result.status == Status::kBusy ? 1U : 0U};
  if (result.status == Status::kRefused) reach.Refuse(result.cause);
  return reach;
}

void ListAndSend(SessionDirectory& directory, const BroadcastPtr& broadcast, SessionId after,
                 const std::shared_ptr<std::vector<Addressee>>& found, ReachHandler done) {
  directory.List(
      {.after = after, .limit = kReceiversPerPage},
      [=, &directory, done = std::move(done)](SessionPage page) {
        if (!page.answered) return done(Reaches(broadcast->messages().size(), Unanswered()));
        for (SessionInfo& session : page.sessions) {
          if (broadcast->ChooseFor(session.identity.text(), session.listener->name).empty())
            continue;
          found->push_back({session.id, std::move(session.identity), std::move(session.listener)});
        }
        if (page.more && !page.sessions.empty()) {
          return ListAndSend(directory, broadcast, page.sessions.back().id, found, done);
        }
        directory.SendByCommands(broadcast, std::move(*found), done);
      });
}

}  // namespace

void SessionDirectory::Send(const BroadcastPtr& broadcast, const SessionIds& /*only*/,
                            ReachHandler done) {
  ListAndSend(*this, broadcast, 0, std::make_shared<std::vector<Addressee>>(), std::move(done));
}

void SessionDirectory::SendByCommands(const BroadcastPtr& broadcast,
                                      std::vector<Addressee> addressees, ReachHandler done) {
  const auto all = std::make_shared<const std::vector<Addressee>>(std::move(addressees));
  const auto choose = [broadcast, all](size_t number) {
    const Addressee& addressee = (*all)[number];
    return broadcast->ChooseFor(addressee.identity.text(), addressee.listener->name);
  };
  const auto send = [this, all](size_t number, const std::string& body,
                                std::function<void(Reach)> sent) {
    Execute({.kind = SessionCommand::Kind::kSend, .session = (*all)[number].id, .body = body},
            [sent = std::move(sent)](const CommandResult& result) { sent(ReachOf(result)); });
  };
  SendSingly({broadcast, all->size(), choose, send}, std::move(done));
}

}  // namespace idlegate

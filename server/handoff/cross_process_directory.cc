#include "server/handoff/cross_process_directory.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <utility>

namespace idlegate::handoff {
namespace {

// Joins the pages that several processes give for one query.
struct JoinedPage {
  void Add(SessionPage part) {
    std::ranges::move(part.sessions, std::back_inserter(page.sessions));
    page.more = page.more || part.more;
    if (--parts_left != 0) return;
    std::ranges::sort(page.sessions, {}, &SessionInfo::id);
    if (page.sessions.size() > limit) {
      page.sessions.resize(limit);
      page.more = true;
    }
    done(std::move(page));
  }

  size_t parts_left;
  size_t limit;
  std::function<void(SessionPage)> done;
  SessionPage page;
};

}  // namespace

CrossProcessDirectory::CrossProcessDirectory(EventLoop& loop, SessionDirectory& own,
                                             Observer& observer)
    : loop_(loop), own_(own), observer_(observer) {}

void CrossProcessDirectory::List(SessionQuery query, std::function<void(SessionPage)> done) {
  if (paused_) return held_calls_.push_back([=, this] { List(query, done); });
  if (successor_ != nullptr) return successor_->List(std::move(query), std::move(done));

  std::vector<SessionDirectory*> sources{&own_};
  for (Predecessor& predecessor : predecessors_) {
    const auto& owed = predecessor.owed();
    if (owed.upper_bound(query.after) != owed.end()) sources.push_back(&predecessor.sessions());
  }
  const auto joined =
      std::make_shared<JoinedPage>(JoinedPage{sources.size(), query.limit, std::move(done)});
  for (SessionDirectory* source : sources) {
    source->List(query, [joined](SessionPage part) { joined->Add(std::move(part)); });
  }
}

void CrossProcessDirectory::Execute(SessionCommand command,
                                    std::function<void(CommandResult)> done) {
  if (paused_) return held_calls_.push_back([=, this] { Execute(command, done); });
  SessionDirectory* holder = successor_ != nullptr ? successor_ : &own_;
  for (Predecessor& predecessor : predecessors_) {
    if (predecessor.owed().contains(command.session)) holder = &predecessor.sessions();
  }
  holder->Execute(std::move(command), std::move(done));
}

void CrossProcessDirectory::Send(const BroadcastPtr& broadcast, const SessionIds& only,
                                 ReachHandler done) {
  if (paused_) return held_calls_.push_back([=, this] { Send(broadcast, only, done); });
  if (successor_ != nullptr) return successor_->Send(broadcast, only, std::move(done));
  const ReachHandler join = JoinReaches(2, std::move(done));
  own_.Send(broadcast, only, join);
  SendByCommands(broadcast, OlderAddressees(*broadcast, only), join);
}

std::vector<Addressee> CrossProcessDirectory::OlderAddressees(const Broadcast& broadcast,
                                                              const SessionIds& only) const {
  std::vector<Addressee> addressees;
  const auto consider = [&](const SessionEvent& owed) {
    if (owed.type == SessionEvent::Type::kClose &&
        !broadcast.ChooseFor(owed.identity.text(), owed.listener->name).empty()) {
      addressees.push_back({owed.session, owed.identity, owed.listener});
    }
  };
  for (const Predecessor& predecessor : predecessors_) {
    const auto& owed = predecessor.owed();
    if (!only) {
      for (const auto& [session, event] : owed) consider(event);
      continue;
    }
    for (const SessionId session : *only) {
      if (const auto found = owed.find(session); found != owed.end()) consider(found->second);
    }
  }
  return addressees;
}

void CrossProcessDirectory::AddTo(WorkerPoolStats& stats) const {
  for (const Predecessor& predecessor : predecessors_) {
    for (const auto& [session, event] : predecessor.owed()) {
      ++stats.connections;
      if (event.type != SessionEvent::Type::kClose) continue;
      const auto listener = std::ranges::find(stats.listeners, event.listener->name,
                                              &WorkerPoolStats::Listener::name);
      if (listener != stats.listeners.end()) listener->stats.sessions.Add();
    }
  }
}

void CrossProcessDirectory::Drain(Duration over, std::function<void()> done) {
  if (predecessors_.empty()) return done();
  drained_ = std::move(done);
  for (Predecessor& predecessor : predecessors_) predecessor.Drain(over);
}

void CrossProcessDirectory::Disown() {
  drained_ = nullptr;
  while (!predecessors_.empty()) predecessors_.front().Disown();
}

void CrossProcessDirectory::Add(PredecessorState state) {
  predecessors_.emplace_back(loop_, std::move(state), observer_, *this,
                             [this](Predecessor& ended) { OnPredecessorEnd(ended); });
}

void CrossProcessDirectory::OnPredecessorEnd(Predecessor& ended) {
  predecessors_.remove_if([gone = &ended](const Predecessor& each) { return &each == gone; });
  if (predecessors_.empty() && drained_) std::exchange(drained_, nullptr)();
}

void CrossProcessDirectory::Pause() {
  paused_ = true;
  for (Predecessor& predecessor : predecessors_) predecessor.Pause();
}

std::vector<PredecessorState> CrossProcessDirectory::Export() const {
  std::vector<PredecessorState> states;
  states.reserve(predecessors_.size());
  for (const Predecessor& predecessor : predecessors_) states.push_back(predecessor.Export());
  return states;
}

void CrossProcessDirectory::Resume() {
  for (Predecessor& predecessor : predecessors_) predecessor.Resume();
  RunHeldCalls();
}

void CrossProcessDirectory::Retire(SessionDirectory& successor) {
  successor_ = &successor;
  predecessors_.clear();
  RunHeldCalls();
}

void CrossProcessDirectory::RunHeldCalls() {
  paused_ = false;
  for (const auto& call : std::exchange(held_calls_, {})) call();
}

}  // namespace idlegate::handoff

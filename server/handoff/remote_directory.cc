#include "server/handoff/remote_directory.h"

#include <spdlog/spdlog.h>

#include <utility>

namespace idlegate::handoff {
namespace {

constexpr auto kAnswerPatience = std::chrono::seconds(2);
// With this much unsent, a call fails at once.
constexpr size_t kMaxCallBacklog = size_t{16} << 20;

template <typename Answer>
auto AnswerTo(const std::weak_ptr<MessageChannel>& channel, uint64_t call) {
  return [channel, call](auto outcome) {
    if (const auto alive = channel.lock()) alive->Send(Answer{call, std::move(outcome)});
  };
}

}  // namespace

RemoteDirectory::RemoteDirectory(EventLoop& loop, std::shared_ptr<MessageChannel> channel,
                                 SessionDirectory& local, uint64_t last_call)
    : loop_(loop), channel_(std::move(channel)), local_(local), last_call_(last_call) {}

RemoteDirectory::~RemoteDirectory() {
  for (auto& [number, call] : calls_) {
    loop_.timer().DelTimeout(call.timeout);
    loop_.Post([done = std::move(call.done)] { done(nullptr); });
  }
}

void RemoteDirectory::List(SessionQuery query, std::function<void(SessionPage)> done) {
  Ask(ListCall{.query = std::move(query)}, [done = std::move(done)](Message* message) {
    auto* answer = std::get_if<ListAnswer>(message);
    done(answer != nullptr ? std::move(answer->page) : SessionPage{.answered = false});
  });
}

void RemoteDirectory::Execute(SessionCommand command, std::function<void(CommandResult)> done) {
  Ask(CommandCall{.command = std::move(command)}, [done = std::move(done)](Message* message) {
    if (auto* answer = std::get_if<CommandAnswer>(message)) return done(std::move(answer->result));
    done({.status = CommandResult::Status::kBusy,
          .cause = std::string(kProcessSilent),
          .answered = false});
  });
}

template <typename Request>
void RemoteDirectory::Ask(Request request, std::function<void(Message*)> done) {
  if (channel_->backlog() > kMaxCallBacklog) {
    return loop_.Post([done = std::move(done)] { done(nullptr); });
  }
  const uint64_t call = request.call = ++last_call_;
  calls_[call] = {std::move(done), loop_.timer().AddTimeout(
                                       kAnswerPatience, [this, call] { Settle(call, nullptr); })};
  channel_->Send(std::move(request));
}

void RemoteDirectory::Settle(uint64_t call, Message* answer) {
  const auto found = calls_.extract(call);
  if (found.empty()) return;
  loop_.timer().DelTimeout(found.mapped().timeout);
  found.mapped().done(answer);
}

void RemoteDirectory::Handle(Message& message) {
  if (auto* list = std::get_if<ListCall>(&message)) {
    local_.List(std::move(list->query), AnswerTo<ListAnswer>(channel_, list->call));
  } else if (auto* order = std::get_if<CommandCall>(&message)) {
    local_.Execute(std::move(order->command), AnswerTo<CommandAnswer>(channel_, order->call));
  } else if (const auto* page = std::get_if<ListAnswer>(&message)) {
    Settle(page->call, &message);
  } else if (const auto* unknown = std::get_if<Unknown>(&message)) {
    // To end the link would close every session of the old process.
    spdlog::warn("ignored a message of another gateway process: {}", unknown->cause);
  } else {
    Settle(Expect<CommandAnswer>(message).call, &message);
  }
}

}  // namespace idlegate::handoff

#include "tests/events/log_rig.h"

#include <thread>

namespace idlegate {

LogRig::LogRig(const Config& config, LogRig* old)
    : log(loop, format, config, [this] { log.Settle(); }) {
  if (old == nullptr) {
    log.Open();
  } else {
    format.SetOrigin(old->format.node(), old->format.boot());
    log.Import(old->log.Export());
    old->log.storage().Detach();
  }
  log.Start();
  log.Settle();
}

void LogRig::Message(std::string payload) {
  log.AppendMessage(R"("type":"message")", std::move(payload));
  log.Settle();
}

void LogRig::Other(size_t padding) {
  log.Append(EventType::kOpen, R"("type":"open","padding":")" + std::string(padding, 'p') + '"');
  log.Settle();
}

std::vector<Event> LogRig::Read(Feed& feed, size_t most) {
  std::vector<Event> events;
  RunUntil([&] {
    for (; events.size() < most && feed.Batch(1, 1) == 1; feed.Pop(1)) events.push_back(feed[0]);
    log.Settle();
    return events.size() == most || feed.empty();
  });
  return events;
}

void LogRig::Store() {
  RunUntil([&] {
    const bool waits = log.storage().durable() && !(keeper.empty() && onlooker.empty());
    return !log.writing() && log.index().unstored_bytes() <= (waits ? 0 : LogStorage::kWriteAtOnce);
  });
}

void LogRig::RunUntil(const std::function<bool()>& done) {
  const auto give_up = std::chrono::steady_clock::now() + 60s;
  while (!done()) {
    if (std::chrono::steady_clock::now() > give_up) FAIL("the log made no progress");
    std::this_thread::sleep_for(50us);
    loop.mailbox().Drain();
    loop.timer().HandleTimeout(network.now += 10ms);
  }
}

}  // namespace idlegate

#include "server/net/event_loop.h"

#include <poll.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>
#include <vector>

namespace idlegate {
namespace {

// Budgets for one turn, so that neither sockets nor timers can starve the other.
constexpr size_t kEventsPerTurn = 256;
constexpr size_t kTimersPerTurn = 256;

constexpr Duration kGatherLead = std::chrono::microseconds(300);
constexpr Duration kOverflowPollEvery = std::chrono::milliseconds(5);

}  // namespace

EventLoop::EventLoop(std::unique_ptr<Kernel> kernel) : kernel_(std::move(kernel)) {
  Watch(mailbox_.fd(), EPOLLIN, [this](uint32_t) { mailbox_.Drain(); });
}

void EventLoop::Watch(int fd, uint32_t epoll_events, Handler handler) {
  // The generation tells this descriptor from an earlier one with its number.
  const auto known = watchers_.find(fd);
  const uint64_t token = known != watchers_.end()
                             ? known->second.token
                             : Driver::kTokenLimit | uint64_t{++generation_} << 31 | uint64_t(fd);
  const int error = -kernel_->Watch(fd, epoll_events, token);
  if (error == ENOSPC || error == ENOMEM) {
    overflow_.insert(fd);
    PollOverflowSoon();
  } else if (error > 0) {
    throw std::system_error(error, std::generic_category(), "epoll_ctl");
  } else {
    overflow_.erase(fd);
  }
  watchers_[fd] = {token, epoll_events, std::make_shared<Handler>(std::move(handler))};
}

void EventLoop::Unwatch(int fd) {
  if (watchers_.erase(fd) != 0 && overflow_.erase(fd) == 0) kernel_->Unwatch(fd);
}

void EventLoop::PollOverflowSoon() {
  if (overflow_.empty() || std::exchange(overflow_poll_due_, true)) return;
  timer_.AddTimeout(Now() + kOverflowPollEvery, [this] { PollOverflow(); });
}

// Waiting for room would not do, since new clients take each watch that becomes free.
void EventLoop::PollOverflow() {
  overflow_poll_due_ = false;
  std::erase_if(overflow_, [this](int fd) {
    const Watcher& watcher = watchers_.at(fd);
    return kernel_->Watch(fd, watcher.events, watcher.token) == 0;
  });
  PollOverflowSoon();
  std::vector<pollfd> polled;
  std::vector<uint64_t> tokens;
  for (const int fd : overflow_) {
    const Watcher& watcher = watchers_.at(fd);
    // The two calls number their events alike.
    polled.push_back({fd, static_cast<short>(watcher.events & (EPOLLIN | EPOLLOUT | EPOLLRDHUP))});
    tokens.push_back(watcher.token);
  }
  if (poll(polled.data(), polled.size(), 0) <= 0) return;
  for (size_t i = 0; i < polled.size(); ++i) {
    const auto ready = static_cast<uint32_t>(polled[i].revents & ~POLLNVAL);
    if (ready != 0) Dispatch({.events = ready, .data = {.u64 = tokens[i]}});
  }
}

void EventLoop::Run() {
  stopping_ = false;
  // The driver may have been given work while the loop stood still.
  work_left_ = true;
  while (!stopping_) Turn();
}

void EventLoop::Stop() {
  Post([this] { stopping_ = true; });
}

void EventLoop::Turn() {
  std::array<epoll_event, kEventsPerTurn> events;
  const size_t count = Wait(events);
  for (size_t i = 0; i < count; ++i) {
    if (events[i].data.u64 < Driver::kTokenLimit) driver_->Prefetch(events[i].data.u64);
  }
  turn_started_ = Now();
  for (size_t i = 0; i < count; ++i) Dispatch(events[i]);

  // The time from before the reads: whatever had arrived by then has now been heard.
  timer_.HandleTimeout(turn_started_, kTimersPerTurn);
  const bool timers_due = timer_.NextDeadline() <= turn_started_;
  const bool driver_busy = driver_ != nullptr && driver_->EndTurn(timers_due);
  work_left_ = driver_busy || timers_due || count == events.size();
}

size_t EventLoop::Wait(std::span<epoll_event> events) {
  if (work_left_) return kernel_->Wait(events, TimePoint::min());
  const TimePoint deadline = timer_.NextDeadline();
  const Duration gather = driver_ != nullptr ? driver_->GatherDelay() : Duration::zero();
  if (gather > Duration::zero()) {
    // On a grid that ends late in each of the timer's milliseconds. Deadlines counted from these
    // reads then wait little for the end of their bucket, having waited here already.
    const Duration into_period = (turn_started_.time_since_epoch() + kGatherLead) % gather;
    const TimePoint until = turn_started_ - into_period + gather;
    kernel_->SleepUntil(std::min(until, deadline));
    const size_t count = kernel_->Wait(events, TimePoint::min());
    if (count != 0 || deadline <= until) return count;
  }
  return kernel_->Wait(events, deadline);
}

void EventLoop::Dispatch(const epoll_event& event) {
  const uint64_t token = event.data.u64;
  if (token < Driver::kTokenLimit) return driver_->OnEvent(token, event.events);
  const auto watcher = watchers_.find(static_cast<int>(token & 0x7fff'ffff));
  if (watcher == watchers_.end() || watcher->second.token != token) return;
  const auto handler = watcher->second.handler;
  (*handler)(event.events);
}

}  // namespace idlegate

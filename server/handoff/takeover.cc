#include "server/handoff/takeover.h"

#include <fcntl.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <algorithm>
#include <utility>

#include "server/control/worker_pool.h"
#include "server/handoff/event_mapping.h"
#include "server/handoff/message_socket.h"
#include "server/handoff/old_processes.h"
#include "server/handoff/unix_socket.h"
#include "server/hub/event_hub.h"

namespace idlegate::handoff {
namespace {

// Longer than the running gateway spends on a caller ahead of this one.
constexpr Duration kLongestSilence = std::chrono::seconds(30);
constexpr int kCancelCheckMillis = 50;

// Each doubling of a threaded process's descriptor table waits for the kernel's other CPUs, for
// tens of milliseconds. This gets that done while the clients are still served.
void GrowDescriptorTable(int any_fd, uint64_t wanted) {
  const auto highest = std::min<uint64_t>(wanted, sysconf(_SC_OPEN_MAX) - 1);
  const UniqueFd copy(fcntl(any_fd, F_DUPFD_CLOEXEC, static_cast<int>(highest)));
}

class Takeover {
 public:
  Takeover(const Parts& parts, const TakeoverHooks& hooks, UniqueFd fd)
      : parts_(parts), hooks_(hooks), socket_(std::move(fd)) {}

  UniqueFd Run(const Config& config) {
    try {
      UniqueFd listener = Prepare(config);
      Send(Prepared{});
      std::vector<SessionEvent> owed = Import();
      Send(Holding{});
      Await<Commit>();
      Adopt(listener.get());
      const std::string unread(socket_.unread());
      parts_.old_processes.Add({.fd = socket_.Release(), .unread = unread, .owed = std::move(owed)},
                               socket_.version());
      return listener;
    } catch (const std::runtime_error& error) {
      socket_.Send(Decline{error.what()});
      throw Error(fmt::format("cannot take over at {}: {}", config.handoff, error.what()));
    }
  }

 private:
  // Empty unless it is time to give up.
  [[nodiscard]] std::string_view CauseToGiveUp(TimePoint last_heard) const {
    if (hooks_.cancelled()) return "the new process was told to stop";
    return parts_.loop.Now() - last_heard > kLongestSilence ? "the gateway does not answer" : "";
  }

  void Send(Message step) {
    const std::string_view cause = CauseToGiveUp(parts_.loop.Now());
    if (!cause.empty()) throw Error(std::string(cause));
    socket_.Send(std::move(step));
  }

  template <typename Expected>
  Expected Await() {
    for (TimePoint last_heard = parts_.loop.Now();;) {
      if (auto message = socket_.Receive()) return std::move(Expect<Expected>(*message));
      pollfd readable{socket_.fd(), POLLIN};
      if (poll(&readable, 1, kCancelCheckMillis) > 0) {
        last_heard = parts_.loop.Now();
      } else if (const std::string_view cause = CauseToGiveUp(last_heard); !cause.empty()) {
        // From here on, a commit has either arrived already or fails to be sent.
        shutdown(socket_.fd(), SHUT_RD);
        char byte = 0;
        if (recv(socket_.fd(), &byte, 1, MSG_PEEK) <= 0) throw Error(std::string(cause));
      }
    }
  }

  UniqueFd Prepare(const Config& config) {
    const Peer peer = PeerOf(socket_.fd());
    if (!peer.is_same_user_or_root() && geteuid() != 0) {
      throw Error(fmt::format("the socket belongs to user {}", peer.user));
    }
    const TimePoint asked = parts_.loop.Now();
    Send(Hello{});
    auto offer = Await<Offer>();
    socket_.set_version(offer.version);
    if (offer.now < asked || offer.now > parts_.loop.Now()) {
      throw Error("the two processes do not share the monotonic clock, which deadlines are on");
    }
    if (offer.handoff_fd < 0) throw Error("the offer lacks the handoff socket");

    offer.Release();
    UniqueFd listener(offer.handoff_fd);
    UniqueFd admin(offer.admin ? offer.admin->fd : -1);
    if (admin && (!config.admin || config.admin->listen != offer.admin->listen)) admin = {};
    parts_.workers.Inherit(offer.listeners, std::move(offer.ticket_keys));
    parts_.workers.Apply(parts_.workers.Prepare(config), [] {});
    hooks_.open_admin(std::move(admin));
    events_.emplace(offer.version, std::move(offer.history));
    parts_.events.PrepareImport(events_->directory());
    GrowDescriptorTable(socket_.fd(), offer.connections * 2 + 1024);
    return listener;
  }

  std::vector<SessionEvent> Import() {
    auto state = Await<State>();
    state.Release();
    parts_.events.Import(events_->Decode(state.events, parts_.events.format()));
    parts_.workers.ImportPools(std::move(state.pools));
    parts_.workers.Import(state.next_id, std::move(state.sessions));
    for (const OldProcess& each : state.still_older) parts_.old_processes.Add(each, kFirstVersion);
    return std::move(state.owed);
  }

  Parts parts_;
  const TakeoverHooks& hooks_;
  MessageSocket socket_;
  std::optional<EventsDecoder> events_;
};

}  // namespace

UniqueFd TakeOver(const Parts& parts, const Config& config, const TakeoverHooks& hooks) {
  UniqueFd fd = ConnectTo(config.handoff);
  return fd ? Takeover(parts, hooks, std::move(fd)).Run(config) : UniqueFd();
}

}  // namespace idlegate::handoff

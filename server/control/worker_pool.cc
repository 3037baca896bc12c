#include "server/control/worker_pool.h"

#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "server/control/broadcaster.h"
#include "server/control/certificate_watch.h"
#include "server/control/commands.h"
#include "server/control/worker_threads.h"
#include "server/routing/listener_set.h"

namespace idlegate {
namespace {

using Done = std::function<void()>;

int64_t RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  if (setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  return static_cast<int64_t>(std::min<rlim_t>(limit.rlim_cur, ConnectionTable::kMaxSize));
}

Duration Share(Duration whole, size_t parts) {
  return whole / static_cast<int64_t>(std::max<size_t>(parts, 1));
}

WorkerPoolStats::Listener StatsOf(const std::string& name, const std::string& route,
                                  RouteRecord& record, const Listener* in_force) {
  WorkerPoolStats::Listener entry{.name = name, .route = route};
  for (const ListenerStats& part : record.stats) entry.stats.Add(part);
  for (const auto& pool : record.Pools()) {
    const bool current = in_force != nullptr && pool == in_force->route.pool;
    for (UpstreamStatus& status : pool->Status()) {
      if (!current) status.state = UpstreamState::kRemoved;
      if (current || status.connections != 0) entry.upstreams.push_back(std::move(status));
    }
  }
  if (in_force == nullptr) return entry;
  for (const auto& [key, context] : in_force->TlsContexts()) {
    for (const FileExpiry& expiry : context->expiries()) entry.expiries.emplace_back(key, expiry);
  }
  return entry;
}

}  // namespace

struct WorkerPool::Plan {
  Config config;
  std::vector<ListenerSet::Loaded> loaded;
  Listeners listeners;
};

WorkerPool::WorkerPool(EventLoop& control, Observer& observer, size_t workers)
    : control_(control),
      descriptor_limit_(RaiseDescriptorLimit()),
      listeners_(std::make_unique<ListenerSet>(control, workers)),
      threads_(std::make_unique<WorkerThreads>(control, observer, workers)),
      certificates_(std::make_unique<CertificateWatch>(
          control, *listeners_, std::bind_front(&WorkerPool::RollCall, this))) {
  threads_->Start();
}

WorkerPool::~WorkerPool() {
  control_.timer().DelTimeout(handshake_check_);
  for (const TimerHandle& limit : drain_limits_) control_.timer().DelTimeout(limit);
}

std::function<std::shared_ptr<WorkerPool::Plan>(const Config&)> WorkerPool::Planner() const {
  return [load = listeners_->Loader()](const Config& config) {
    return std::make_shared<Plan>(Plan{config, load(config)});
  };
}

void WorkerPool::Bind(Plan& plan) {
  if (draining_) throw std::runtime_error("the gateway is draining");
  plan.listeners = listeners_->Prepare(std::exchange(plan.loaded, {}));
}

std::shared_ptr<WorkerPool::Plan> WorkerPool::Prepare(const Config& config) {
  auto plan = Planner()(config);
  Bind(*plan);
  return plan;
}

// Some descriptors are kept back, so that a full gateway can still be reached, reloaded and
// replaced, and can accept a client to refuse it.
void WorkerPool::SetCapacity(const Config& config) {
  const bool hooks = std::ranges::any_of(
      config.Served(), [](const auto& listener) { return listener->auth.has_value(); });
  const int64_t spare = std::min<int64_t>(descriptor_limit_ / 16, 256) * (hooks ? 2 : 1);
  // The auth hook, the webhook and Redis each have a loop and connections of their own.
  // So has the event log, which has its files besides.
  const size_t services = (hooks ? 1 : 0) + (config.events.webhook ? 1 : 0) +
                          (config.events.redis ? 1 : 0) + (config.state.empty() ? 1 : 2);
  const auto fixed =
      static_cast<int64_t>(18 + 6 * (threads_->size() + services) + config.listeners.size());
  const int64_t capacity = std::max<int64_t>(descriptor_limit_ - spare - fixed, 2);
  if (DescriptorBudget& budget = threads_->shared().descriptors; budget.capacity() != capacity) {
    budget.set_capacity(capacity);
    spdlog::info("the descriptor limit of {} leaves room for {} clients, or {} relayed",
                 descriptor_limit_, capacity, capacity / 2);
  }
}

void WorkerPool::Apply(const std::shared_ptr<Plan>& plan, Done done) {
  const Config& config = plan->config;
  SharedState& shared = threads_->shared();
  shared.batch_delay = config.batch_delay;
  shared.memory.limit = static_cast<int64_t>(std::min<size_t>(config.max_buffered, INT64_MAX));
  drain_ = config.drain;
  SetCapacity(config);
  for (const auto& listener : plan->listeners) {
    // Accepted sockets inherit it, which saves four calls for each.
    control_.kernel().KeepAlive(listener->port->socket.get(), listener->config->client_keepalive);
  }
  const Listeners next = std::move(plan->listeners);
  auto unused = listeners_->Switch(next);
  certificates_->Follow();
  if (!threads_->running()) {
    for (const auto& worker : threads_->workers()) worker->acceptor().Configure(next);
    return control_.Post(std::move(done));
  }
  threads_->Order(
      [next](Worker& worker, Done reply) {
        worker.acceptor().Configure(next);
        worker.Retime(std::move(reply));
      },
      [this, unused = std::move(unused), done = std::move(done)] {
        for (const auto& port : unused) port->socket = {};
        DrainPorts(unused);
        EvacuateUnwanted();
        done();
      });
}

// A handful just close. More are spread out, so that they do not all come back at once, and the
// last tenth of the time is left for flushing.
WorkerPool::Schedule WorkerPool::DrainSchedule(Duration over) {
  return [over](size_t count) {
    constexpr size_t kHandful = 10;
    constexpr Duration kWidestSpacing = std::chrono::milliseconds(100);
    const Duration last = std::min(over / 10 * 9, kWidestSpacing * static_cast<int64_t>(count));
    return std::pair(Duration::zero(), count <= kHandful ? Duration::zero() : last);
  };
}

void WorkerPool::DrainPorts(const std::vector<std::shared_ptr<Port>>& ports) {
  if (ports.empty()) return;
  const auto theirs = [ports](const Connection& connection) {
    return std::ranges::find(ports, connection.listener().port) != ports.end();
  };
  CloseEvenly(theirs, 1, CloseReason::kShutdown, DrainSchedule(drain_), [](size_t) {});
}

void WorkerPool::set_ready(bool ready) { threads_->shared().ready = ready; }

bool WorkerPool::full() const {
  const SharedState& shared = threads_->shared();
  return std::ranges::any_of(listeners_->current(), [&](const auto& listener) {
    return shared.descriptors.used() + listener->descriptors_each() > shared.descriptors.capacity();
  });
}

void WorkerPool::CloseEvenly(const Filter& filter, double fraction, CloseReason reason,
                             Schedule schedule, std::function<void(size_t)> done) {
  const TimePoint start = control_.Now();
  threads_->Ask<size_t>(
      [filter](Worker& worker, WorkerThreads::Reply<size_t> reply) {
        commands::Count(worker, filter, std::move(reply));
      },
      [=, this, schedule = std::move(schedule),
       done = std::move(done)](std::vector<size_t> counts) {
        const auto share = [&](size_t count) {
          return static_cast<size_t>(std::llround(static_cast<double>(count) * fraction));
        };
        const size_t total = share(std::reduce(counts.begin(), counts.end()));
        const auto [first, last] = schedule(total);
        std::vector<commands::CloseOrder> orders;
        size_t before = 0;
        for (const size_t count : counts) {
          const size_t quota = share(before + count) - share(before);
          before += count;
          const Duration spacing = Share(last - first, quota);
          // The workers take turns.
          const Duration offset =
              Share(spacing, counts.size()) * static_cast<int64_t>(orders.size());
          orders.push_back({filter, count, quota, start + first + offset, spacing, reason});
        }
        threads_->Order(
            [orders](Worker& worker, Done reply) {
              commands::CloseEvenly(worker, orders[worker.index()], std::move(reply));
            },
            [done, total] { done(total); });
      });
}

void WorkerPool::Drain(Duration over, Done done) {
  draining_ = true;
  // Once all have answered, no client is on its way from one worker to another.
  threads_->Order(
      [](Worker& worker, const Done& reply) {
        worker.acceptor().Configure({});
        reply();
      },
      [this, schedule = DrainSchedule(over), done = std::move(done)] {
        for (const auto& listener : listeners_->current()) listener->port->socket = {};
        CloseEvenly([](const Connection&) { return true; }, 1, CloseReason::kShutdown, schedule,
                    [](size_t) {});
        threads_->Order([](Worker& worker, Done reply) { worker.WhenEmpty(std::move(reply)); },
                        done);
      });
  // Closes that are due at once get a moment to say their farewells.
  const Duration limit = std::max<Duration>(over, std::chrono::milliseconds(20));
  drain_limits_.push_back(control_.timer().AddTimeout(After(control_.Now(), limit), [this] {
    for (const auto& worker : threads_->workers()) {
      worker->loop().Post([&one = *worker] { commands::AbandonAll(one); });
    }
  }));
}

void WorkerPool::Shed(double fraction, Duration over, std::function<void(size_t)> done) {
  const auto staying = [](const Connection& connection) {
    const Session& session = connection.session;
    return session.live() && session.liveness().waits().ordered_close.at == kNever;
  };
  CloseEvenly(
      staying, fraction, CloseReason::kShed,
      [over](size_t) { return std::pair(Duration::zero(), over); }, std::move(done));
}

void WorkerPool::List(SessionQuery query, std::function<void(SessionPage)> done) {
  if (frozen_) return Hold([=, this] { List(query, done); });
  using Part = std::vector<SessionInfo>;
  const size_t limit = query.limit;
  threads_->Ask<Part>(
      [query = std::move(query)](Worker& worker, WorkerThreads::Reply<Part> reply) {
        commands::List(worker, query, std::move(reply));
      },
      [limit, done = std::move(done)](std::vector<Part> parts) {
        SessionPage page;
        for (Part& part : parts) {
          const auto middle =
              page.sessions.insert(page.sessions.end(), std::move_iterator(part.begin()),
                                   std::move_iterator(part.end()));
          std::ranges::inplace_merge(page.sessions, middle, {}, &SessionInfo::id);
          page.more = page.more || page.sessions.size() > limit;
          if (page.more) page.sessions.resize(limit);
        }
        done(std::move(page));
      });
}

void WorkerPool::Execute(SessionCommand command, std::function<void(CommandResult)> done) {
  if (frozen_) {
    if (command.reason == CloseReason::kReplaced) replaced_while_frozen_.push_back(command.session);
    return Hold([=, this] { Execute(command, done); });
  }
  threads_->Ask<CommandResult>(
      [one = std::make_shared<const SessionCommand>(std::move(command))](
          Worker& worker, const WorkerThreads::Reply<CommandResult>& reply) {
        reply(commands::Execute(worker, *one));
      },
      [done = std::move(done)](std::vector<CommandResult> results) {
        const auto owner = std::ranges::find_if(results, [](const CommandResult& result) {
          return result.status != CommandResult::Status::kNotFound;
        });
        done(owner != results.end() ? std::move(*owner) : CommandResult{});
      });
}

void WorkerPool::Send(const BroadcastPtr& broadcast, const SessionIds& only, ReachHandler done) {
  if (frozen_) return Hold([=, this] { Send(broadcast, only, done); });
  ++broadcasts_;
  threads_->Ask<Reaches>(
      [frames = std::make_shared<BroadcastFrames>(broadcast, threads_->shared().memory.buffered),
       only](Worker& worker, WorkerThreads::Reply<Reaches> reply) {
        StartBroadcast(worker, frames, only, std::move(reply));
      },
      [this, done = std::move(done)](std::vector<Reaches> parts) {
        if (--broadcasts_ == 0 && after_broadcasts_) std::exchange(after_broadcasts_, nullptr)();
        const ReachHandler join = JoinReaches(parts.size(), done);
        for (Reaches& part : parts) join(std::move(part));
      });
}

WorkerPoolStats WorkerPool::Stats() const {
  const SharedState& shared = threads_->shared();
  WorkerPoolStats stats{.workers = static_cast<int64_t>(threads_->size()),
                        .buffered_bytes = shared.memory.buffered,
                        .descriptor_capacity = shared.descriptors.capacity()};
  for (const WorkerLoad& load : shared.loads) {
    stats.connections += load.connections;
    stats.loop_lag.Add(load.loop_lag);
  }
  for (const auto& listener : listeners_->current()) {
    const std::string& name = listener->config->name;
    stats.listeners.push_back(StatsOf(name, "", *listener->port, listener.get()));
    auto records = listener->port->RouteRecords();
    for (const auto& each : listener->routes) {
      stats.listeners.push_back(StatsOf(name, each->config->route, each->record(), each.get()));
      records.erase(each->config->route);
    }
    for (const auto& [route, removed] : records) {
      stats.listeners.push_back(StatsOf(name, route, *removed, nullptr));
    }
  }
  return stats;
}

void WorkerPool::RollCall(Done done) {
  threads_->Order([](Worker&, const Done& reply) { reply(); }, std::move(done));
}

}  // namespace idlegate

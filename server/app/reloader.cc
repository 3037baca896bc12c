#include "server/app/reloader.h"

#include <spdlog/spdlog.h>

#include <sstream>
#include <utility>

#include "config/load.h"
#include "server/app/service_check.h"
#include "server/app/service_manager.h"
#include "server/control/worker_pool.h"
#include "server/protocol/protocols.h"

namespace idlegate {
namespace {

void RefuseKeysThatNeedARestart(const Config& old, const Config& next, const std::string& path) {
  const bool same_admin =
      old.admin && next.admin ? old.admin->listen == next.admin->listen : !old.admin && !next.admin;
  // The default of stdout's types follows the other sinks, and a change there has its own fault.
  const bool same_other_sinks =
      old.events.webhook == next.events.webhook && old.events.redis == next.events.redis;
  const std::pair<std::string_view, bool> fixed[] = {
      {"workers", old.workers == next.workers},
      {"node", old.node == next.node},
      {"admin.listen", same_admin},
      {"state", old.state == next.state},
      {"events.stdout",
       old.events.to_stdout == next.events.to_stdout &&
           (!same_other_sinks || old.events.stdout_types == next.events.stdout_types)},
      {"events.max_size", old.events.max_size == next.events.max_size},
      {"events.history", old.events.history == next.events.history},
      {"events.webhook", old.events.webhook == next.events.webhook},
      {"events.redis", old.events.redis == next.events.redis},
      {"handoff", old.handoff == next.handoff},
  };
  std::string faults;
  for (const auto& [key, same] : fixed) {
    if (!same) faults += fmt::format("{}: {}: changing this needs a restart\n", path, key);
  }
  if (!faults.empty()) throw std::runtime_error(faults);
}

Reloader::Faults FaultLines(const std::exception& error) {
  Reloader::Faults lines;
  std::istringstream text(error.what());
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  return lines;
}

}  // namespace

struct Reloader::Loaded {
  Config config;
  std::shared_ptr<WorkerPool::Plan> plan;
};

Reloader::Reloader(EventLoop& loop, std::string path, Config config, WorkerPool& workers,
                   Hooks hooks)
    : path_(std::move(path)),
      config_(std::move(config)),
      workers_(workers),
      hooks_(std::move(hooks)),
      background_(loop) {}

void Reloader::Request(Done done) {
  if (done) waiting_.push_back(std::move(done));
  requested_ = true;
  if (!running_) Begin();
}

void Reloader::Begin() {
  running_ = true;
  requested_ = false;
  served_ = std::exchange(waiting_, {});
  if (const std::string_view obstacle = hooks_.obstacle(); !obstacle.empty()) {
    return Finish({std::string(obstacle)});
  }
  service_manager::Reloading();
  // Reading files, parsing certificates and looking names up can each take any time.
  background_.Run<Loaded>(
      [path = path_, old = config_, make_plan = workers_.Planner()] {
        Config next = LoadConfig(path, Protocols());
        RefuseKeysThatNeedARestart(old, next, path);
        CheckServices(next, path);
        auto plan = make_plan(next);
        return Loaded{std::move(next), std::move(plan)};
      },
      std::bind_front(&Reloader::Switch, this));
}

void Reloader::Switch(std::future<Loaded> loading) {
  const auto finish = [this](const Faults& faults) {
    service_manager::Ready();
    Finish(faults);
  };
  // A drain or a takeover may have begun meanwhile.
  if (const std::string_view obstacle = hooks_.obstacle(); !obstacle.empty()) {
    return finish({std::string(obstacle)});
  }
  Loaded next;
  try {
    next = loading.get();
    workers_.Bind(*next.plan);
  } catch (const std::exception& error) {
    return finish(FaultLines(error));
  }
  config_ = std::move(next.config);
  hooks_.apply(config_);
  workers_.Apply(next.plan, [finish] { finish({}); });
}

void Reloader::Finish(const Faults& faults) {
  ++reloads_;
  if (faults.empty()) {
    spdlog::info("reloaded {}", path_);
  } else {
    ++failures_;
    for (const std::string& fault : faults) spdlog::error("{}", fault);
    spdlog::error("reload failed; the old settings stay");
  }
  for (const Done& done : std::exchange(served_, {})) done(faults);
  running_ = false;
  if (requested_) Begin();
}

}  // namespace idlegate

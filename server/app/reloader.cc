#include "server/app/reloader.h"

#include <spdlog/spdlog.h>

#include <sstream>
#include <utility>

#include "config/load.h"
#include "server/app/service_manager.h"
#include "server/worker/fleet.h"

namespace idlegate {
namespace {

std::vector<std::string_view> KeysThatNeedARestart(const Config& old, const Config& next) {
  const bool same_admin =
      old.admin && next.admin ? old.admin->listen == next.admin->listen : !old.admin && !next.admin;
  const std::pair<std::string_view, bool> fixed[] = {
      {"workers", old.workers == next.workers},
      {"node", old.node == next.node},
      {"admin.listen", same_admin},
      {"events.stdout", old.events.to_stdout == next.events.to_stdout},
      {"events.history", old.events.history == next.events.history},
      {"events.webhook", old.events.webhook == next.events.webhook},
      {"events.redis", old.events.redis == next.events.redis},
      {"handoff", old.handoff == next.handoff},
  };
  std::vector<std::string_view> keys;
  for (const auto& [key, same] : fixed) {
    if (!same) keys.push_back(key);
  }
  return keys;
}

Reloader::Faults FaultLines(const std::exception& error) {
  Reloader::Faults lines;
  std::istringstream text(error.what());
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  return lines;
}

}  // namespace

Reloader::Reloader(std::string path, Config config, Fleet& fleet, Hooks hooks)
    : path_(std::move(path)), config_(std::move(config)), fleet_(fleet), hooks_(std::move(hooks)) {}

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
  if (const Faults faults = Switch(); !faults.empty()) {
    service_manager::Ready();
    Finish(faults);
  }
}

Reloader::Faults Reloader::Switch() {
  std::shared_ptr<Fleet::Plan> plan;
  try {
    Config next = LoadConfig(path_);
    Faults faults;
    for (const std::string_view key : KeysThatNeedARestart(config_, next)) {
      faults.push_back(fmt::format("{}: {}: changing this needs a restart", path_, key));
    }
    if (!faults.empty()) return faults;
    plan = fleet_.Prepare(next);
    config_ = std::move(next);
  } catch (const std::exception& error) {
    return FaultLines(error);
  }
  hooks_.apply(config_);
  fleet_.Apply(plan, [this] {
    service_manager::Ready();
    Finish({});
  });
  return {};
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

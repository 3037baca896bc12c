#include "server/app/gateway.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <csignal>

#include "server/app/cpu_count.h"
#include "server/app/reload_signal.h"
#include "server/app/service_manager.h"
#include "server/app/signals.h"
#include "server/app/stop_plan.h"
#include "server/app/upgrade.h"
#include "server/handoff/takeover.h"
#include "server/net/listen.h"

namespace idlegate {

Gateway::Gateway(const std::string& config_path, const Config& config, Logging& logging)
    : logging_(logging),
      hub_(loop_, config),
      workers_(loop_, hub_, config.workers.value_or(UsableCores())),
      old_processes_(loop_, hub_),
      reloader_(loop_, config_path, config, workers_,
                {.obstacle =
                     [this] {
                       return handover_ && handover_->under_way() ? "a takeover is under way"
                                                                  : Obstacle();
                     },
                 .apply = [this](const Config& next) { ApplyOwnSettings(next); }}) {}

void Gateway::Run(bool takeover) {
  if (!takeover || !TakeOver()) StartFresh();
  Announce();
  const Signals signals(loop_, std::bind_front(&Gateway::OnSignal, this));
  loop_.Run();
  if (const uint64_t lost = hub_.Finish(); lost != 0) {
    throw std::runtime_error(
        fmt::format("stopped, and lost {} messages that were not delivered{}", lost,
                    config().state.empty() ? "; `state` would keep them" : ""));
  }
  spdlog::info("stopped");
}

bool Gateway::TakeOver() {
  if (config().handoff.empty()) throw std::runtime_error("--takeover needs the `handoff` setting");
  UniqueFd listener =
      handoff::TakeOver(HandoffParts(), config(),
                        {.open_admin = [this](UniqueFd admin) { OpenAdmin(std::move(admin)); },
                         .cancelled = StopIsPending});
  if (!listener) {
    spdlog::info("no gateway is at {}, so this one starts afresh", config().handoff);
    return false;
  }
  workers_.Thaw();
  hub_.set_held_by_old_process([this](SessionId id) { return old_processes_.Holds(id); });
  hub_.Start(workers_);
  old_processes_.Drain(config().drain, [] {});
  OfferHandover(std::move(listener));
  spdlog::info("took over at {}", config().handoff);
  return true;
}

void Gateway::OfferHandover(UniqueFd listener) {
  handoff::Handover::Hooks hooks{
      .obstacle = [this] { return Obstacle(); },
      .admin_socket = [this]() -> std::optional<ListeningSocket> {
        if (!admin_) return std::nullopt;
        return ListeningSocket{"admin", config().admin->listen, admin_listener_.get()};
      },
      // Requests then wait in the backlog, for whichever process carries on.
      .paused =
          [this](bool paused) {
            if (admin_) paused ? admin_->StopAccepting() : admin_->StartAccepting();
          },
      .committed = [this](pid_t successor) { Retire(successor); },
      .hasten =
          [this](Duration over) {
            if (over < config().drain) workers_.Drain(over, [] {});
          }};
  handover_.emplace(HandoffParts(), config().handoff, std::move(listener), std::move(hooks));
}

void Gateway::StartFresh() {
  if (!config().handoff.empty()) OfferHandover(handoff::ListenAt(config().handoff));
  const auto plan = workers_.Prepare(config());
  OpenAdmin({});
  hub_.Start(workers_);
  workers_.Apply(plan, [this] { loop_.Stop(); });
  loop_.Run();
}

void Gateway::OpenAdmin(UniqueFd inherited) {
  if (!config().admin) return;
  try {
    admin_listener_ = inherited ? std::move(inherited) : Listen(config().admin->listen);
    admin_.emplace(AdminServer::Parts{loop_, workers_, hub_, *this}, admin_listener_.get(),
                   *config().admin);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("admin: {}", error.what()));
  }
}

void Gateway::Announce() {
  if (admin_) {
    admin_->StartAccepting();
    spdlog::info("admin listening on {}", BoundAddress(admin_listener_.get()).ToString());
  }
  service_manager::Ready();
  spdlog::info("ready");
}

void Gateway::Reload(std::function<void(std::vector<std::string>)> done) {
  reloader_.Request(std::move(done));
}

Duration Gateway::Drain(std::optional<Duration> over) {
  const Duration span = over.value_or(config().drain);
  spdlog::info("draining on request");
  StopServing();
  old_processes_.Drain(span, [] {});
  workers_.Drain(span, [] { spdlog::info("drained"); });
  return span;
}

std::string_view Gateway::Unreadiness() const {
  if (!ready_) return "the gateway is draining";
  return workers_.full() ? "the descriptor limit is reached" : hub_.Obstacle();
}

std::vector<ProcessCounter> Gateway::Counters() const {
  return {
      {"reloads_total", "Reloads tried.", reloader_.reloads()},
      {"reload_failures_total", "Reloads that left the old settings.", reloader_.failures()},
      {"log_lines_dropped_total", "Log lines that stderr did not take.", logging_.dropped_lines()},
  };
}

// To a reload or a takeover.
std::string_view Gateway::Obstacle() const {
  if (retired_) return "a new process has taken over from this one";
  return ready_ ? "" : "the gateway is draining";
}

void Gateway::ApplyOwnSettings(const Config& config) {
  logging_.Configure(config.log);
  hub_.Configure(config);
  if (admin_) admin_->SetTokens(*config.admin);
}

void Gateway::StopServing() {
  if (handover_) handover_->Abort("the gateway is draining");
  ready_ = false;
  workers_.set_ready(false);
}

void Gateway::OnSignal(const signalfd_siginfo& info) {
  const auto signal = static_cast<int>(info.ssi_signo);
  if (signal == SIGHUP) {
    reloader_.Request(AnswerTo(info));
  } else if (signal == SIGCHLD) {
    ReapOrphans();
  } else if (signal == SIGUSR2) {
    Upgrade();
  } else if (stage_ == Stage::kServing) {
    Leave();
  } else {
    spdlog::info("stopping now");
    CloseSessions(Duration::zero());
  }
}

void Gateway::Upgrade() {
  std::string_view obstacle = Obstacle();
  if (!handover_) obstacle = "it needs the `handoff` setting";
  if (ExitEndsContainer()) {
    obstacle =
        "this is PID 1 or its init's command, whose exit ends the container. Run `idlegate run "
        "--takeover` in a second "
        "container that shares the network and the handoff socket's volume";
  }
  if (!obstacle.empty()) return spdlog::error("cannot upgrade on SIGUSR2: {}", obstacle);
  StartSuccessor(reloader_.path());
}

// From here on, the service manager's gateway is the new process.
void Gateway::Retire(pid_t successor) {
  retired_ = true;
  service_manager::HandOver(successor);
  FinishAdmin([] {});
  admin_listener_ = {};
  workers_.Drain(config().drain, [this] { DeliverEvents(); });
}

// A load balancer needs `drain_delay` to notice the failed readiness, and sends clients until then.
void Gateway::Leave() {
  spdlog::info("stopping");
  stage_ = Stage::kLeaving;
  StopServing();
  const TimePoint now = loop_.Now();
  const TimePoint close_at = After(now, retired_ ? Duration::zero() : config().drain_delay);
  service_manager::Stopping(After(close_at, config().drain) - now);
  loop_.timer().AddTimeout(close_at, [this] { CloseSessions(config().drain); });
}

// A later call can only bring the exit forward.
void Gateway::CloseSessions(Duration within) {
  const StopPlan plan = PlanStop(within);
  const TimePoint now = loop_.Now();
  deliver_by_ = std::min(deliver_by_, After(now, plan.delivered_by));
  if (stage_ == Stage::kDelivering) return DeliverEvents();
  stage_ = Stage::kClosing;
  const auto closing = std::make_shared<int>(2);
  const auto closed = [this, closing] {
    if (--*closing == 0) DeliverEvents();
  };
  workers_.Drain(plan.spread, closed);
  old_processes_.Drain(plan.spread, closed);
  loop_.timer().AddTimeout(After(now, plan.closed_by), [this] { DeliverEvents(); });
}

void Gateway::DeliverEvents() {
  stage_ = Stage::kDelivering;
  old_processes_.Disown();
  const auto stop = [this] { loop_.Stop(); };
  hub_.Flush(deliver_by_, [this, stop] {
    loop_.timer().AddTimeout(deliver_by_, stop);
    FinishAdmin([this, stop] { handover_ ? handover_->Flush(stop) : stop(); });
  });
}

void Gateway::FinishAdmin(std::function<void()> done) {
  admin_ ? admin_->Finish(std::move(done)) : done();
}

}  // namespace idlegate

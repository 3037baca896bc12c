// Puts a changed configuration file into force, whole or not at all, one reload at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "config/config.h"
#include "server/net/background.h"

namespace idlegate {

class WorkerPool;

class Reloader {
 public:
  using Faults = std::vector<std::string>;
  using Done = std::function<void(Faults)>;

  struct Hooks {
    // Why the process cannot reload just now, or an empty view.
    std::function<std::string_view()> obstacle;
    // Applies the settings that are not the workers'.
    std::function<void(const Config&)> apply;
  };

  Reloader(EventLoop& loop, std::string path, Config config, WorkerPool& workers, Hooks hooks);

  // `done` may be empty. Requests that arrive during a reload share the next one.
  void Request(Done done);

  [[nodiscard]] const std::string& path() const { return path_; }
  // The settings in force.
  [[nodiscard]] const Config& config() const { return config_; }
  [[nodiscard]] uint64_t reloads() const { return reloads_; }
  [[nodiscard]] uint64_t failures() const { return failures_; }

 private:
  struct Loaded;

  void Begin();
  void Switch(std::future<Loaded> loading);
  void Finish(const Faults& faults);

  std::string path_;
  Config config_;
  WorkerPool& workers_;
  Hooks hooks_;
  Background background_;
  bool running_ = false;
  bool requested_ = false;
  std::vector<Done> served_;
  std::vector<Done> waiting_;
  uint64_t reloads_ = 0;
  uint64_t failures_ = 0;
};

}  // namespace idlegate

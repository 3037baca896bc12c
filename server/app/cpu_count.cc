#include "server/app/cpu_count.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>

namespace idlegate {
namespace {

// No quota is written as "max" in version 2 and as -1 in version 1.
std::optional<size_t> QuotaOf(const std::string& group, bool version2) {
  int64_t quota = 0;
  int64_t period = 0;
  if (version2) {
    std::ifstream(group + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(group + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return (quota - 1) / period + 1;
}

}  // namespace

std::optional<size_t> CgroupCores(const std::string& root) {
  std::optional<size_t> tightest;
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    const bool version2 = controllers.empty();
    if (!version2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string mount = root + (version2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // Going up also finds a container's own group, which is mounted at the top.
    for (size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      const auto quota = QuotaOf(mount + path, version2);
      if (quota && (!tightest || quota < tightest)) tightest = quota;
    }
  }
  return tightest;
}

size_t UsableCores() {
  std::array<cpu_set_t, 8> allowed{};  // The kernel's limit of 8,192 CPUs.
  sched_getaffinity(0, sizeof allowed, allowed.data());
  const size_t cores = std::max(1, CPU_COUNT_S(sizeof allowed, allowed.data()));
  return std::min(cores, CgroupCores("").value_or(cores));
}

}  // namespace idlegate

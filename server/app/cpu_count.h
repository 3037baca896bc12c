// How many cores the process may use: the meaning of `workers: auto`.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace idlegate {

// The tightest CPU quota of the process's cgroup and its parents, rounded up to whole cores.
// `root` goes in front of /proc and /sys.
std::optional<size_t> CgroupCores(const std::string& root);

// The smaller of the CPU affinity and the quota.
size_t UsableCores();

}  // namespace idlegate

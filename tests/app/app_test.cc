#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "server/app/cpu_count.h"
#include "server/app/logging.h"
#include "server/app/stop_plan.h"

namespace idlegate {
namespace {

using namespace std::chrono_literals;

std::string LogLine(std::string_view message, bool json) {
  const std::chrono::system_clock::time_point time(1'798'880'400'007ms);
  return FormatLogLine(time, "warn", message, json);
}

TEST_CASE("a log line has its time in UTC, its level and its message") {
  CHECK(LogLine(R"(zürich "a\b")", false) == "2027-01-02T09:00:00.007Z warn zürich \"a\\b\"\n");
  CHECK(LogLine(R"(zürich "a\b")", true) ==
        R"({"time":"2027-01-02T09:00:00.007Z","level":"warn","message":"zürich \"a\\b\""})"
        "\n");
}

TEST_CASE("a message cannot forge a line, steer a terminal or break the JSON") {
  const std::string hostile = "a\r\n\x1b[2J\x7f\xc2\x9b\xff\xe2\x82";
  CHECK(LogLine(hostile, false)
            .ends_with(R"( a\x0d\x0a\x1b[2J\x7f\x9b\xff\xe2\x82)"
                       "\n"));
  CHECK(LogLine(hostile, true)
            .ends_with(R"("a\r\n\u001b[2J\u007f\u009b\ufffd\ufffd\ufffd"})"
                       "\n"));
}

class FakeRoot {
 public:
  FakeRoot() { REQUIRE(mkdtemp(path_.data()) != nullptr); }
  ~FakeRoot() { std::filesystem::remove_all(path_); }

  void Write(const std::string& name, const char* text) {
    std::filesystem::create_directories(std::filesystem::path(path_ + name).parent_path());
    std::ofstream(path_ + name) << text;
  }
  [[nodiscard]] size_t Cores() const { return CgroupCores(path_).value_or(0); }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "idlegate-XXXXXX";
};

TEST_CASE("the tightest quota on the way up counts, rounded up") {
  FakeRoot root;
  CHECK(root.Cores() == 0);
  root.Write("/proc/self/cgroup", "0::/pods/one\n");
  root.Write("/sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
  CHECK(root.Cores() == 0);
  root.Write("/sys/fs/cgroup/pods/one/cpu.max", "400000 100000\n");
  CHECK(root.Cores() == 4);
  root.Write("/sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  CHECK(root.Cores() == 3);
  root.Write("/sys/fs/cgroup/cpu.max", "1000 100000\n");
  CHECK(root.Cores() == 1);
}

TEST_CASE("a container on cgroup version 1 sees its own quota at the top") {
  FakeRoot root;
  root.Write("/proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n0::/\n");
  root.Write("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.Write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  CHECK(root.Cores() == 0);
  root.Write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  CHECK(root.Cores() == 2);
}

TEST_CASE("a stop closes, then delivers, and ends within `drain` or a second") {
  for (const Duration drain : std::initializer_list<Duration>{0s, 100ms, 1s, 5s, 1h, kOff}) {
    const StopPlan plan = PlanStop(drain);
    CHECK(plan.spread <= drain);
    CHECK(plan.spread >= drain / 2);
    CHECK(plan.spread < plan.closed_by);
    CHECK(plan.closed_by < plan.delivered_by);
    CHECK(plan.delivered_by + 100ms < std::max<Duration>(drain, 1s));
  }
}

}  // namespace
}  // namespace idlegate

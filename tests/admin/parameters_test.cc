#include "server/admin/parameters.h"

#include <doctest/doctest.h>

namespace idlegate::admin {
namespace {

using namespace std::chrono_literals;
using doctest::Contains;

TEST_CASE("an endpoint may come with or without a port") {
  CHECK(ParseEndpoint("192.0.2.1") == Address::Parse("192.0.2.1"));
  CHECK(ParseEndpoint("192.0.2.1:80") == Address::Parse("192.0.2.1", 80));
  CHECK(ParseEndpoint("::1") == Address::Parse("::1"));
  CHECK(ParseEndpoint("[::1]") == Address::Parse("::1"));
  CHECK(ParseEndpoint("[::1]:65535") == Address::Parse("::1", 65535));
  for (const std::string wrong :
       {"", "[", "]", "[]", "host", "192.0.2.1:", "192.0.2.1:65536", "[::1]:-1"}) {
    CAPTURE(wrong);
    CHECK_FALSE(ParseEndpoint(wrong));
  }
}

TEST_CASE("a page has a default size and a largest one") {
  CHECK(PageSize({}) == 100);
  CHECK(PageSize({.query = {{"limit", "7"}}}) == 7);
  CHECK(PageSize({.query = {{"limit", "9000"}}}) == 1000);
  for (const std::string wrong : {"0", "-1", "1.5", "99999999999999999999"}) {
    CAPTURE(wrong);
    CHECK_THROWS_AS(PageSize({.query = {{"limit", wrong}}}), HttpError);
  }
}

TEST_CASE("an override sets only the timeouts that it names") {
  const TimeoutOverrides expected{kOff, 5min};
  CHECK(ParseOverrideBody(R"({"timeouts": {"idle": "5m", "heartbeat": "off"}})") == expected);
}

TEST_CASE("a bad override names its fault") {
  const std::vector<std::pair<std::string, const char*>> cases{
      {"", "timeouts must be a JSON object"},
      {"[]", "the body must be a JSON object"},
      {"{", "the body is not JSON"},
      {"1e999", "the body is not JSON"},
      {R"({"idle": "5m"})", "unknown key `idle`: the body takes timeouts"},
      {R"({"timeouts": {"connect": "5s"}})",
       "unknown key `connect`: timeouts takes heartbeat, idle"},
      {R"({"timeouts": {"idle": 30}})", "30s"},
      {R"({"timeouts": {"idle": "0s"}})", "timeouts.idle: "},
      {R"({"timeouts": {"idle": null}})", "timeouts.idle: "},
      {R"({"timeouts": {"idle": )" + std::string(1500, '[') + std::string(1500, ']') + "}}",
       "timeouts.idle: "},
      {std::string(5000, '['), "at most 4 KiB"},
  };
  for (const auto& wrong : cases) {
    CHECK_THROWS_WITH_AS(ParseOverrideBody(wrong.first), Contains(wrong.second), HttpError);
  }
}

TEST_CASE("a drain may name its time, which cannot be off") {
  CHECK_FALSE(ParseDrainBody(""));
  CHECK_FALSE(ParseDrainBody("{}"));
  CHECK(ParseDrainBody(R"({"over": "0s"})") == 0s);
  CHECK_THROWS_WITH(ParseDrainBody(R"({"over": "off"})"), "over cannot be off");
}

TEST_CASE("a shed needs a share") {
  const ShedRequest shed = ParseShedBody(R"({"percent": 0.5, "over": "1m"})");
  CHECK(shed.percent == 0.5);
  CHECK(shed.over == 1min);
  CHECK(ParseShedBody(R"({"percent": 100})").over == 5s);
  for (const char* wrong :
       {"", R"({"percent": 0})", R"({"percent": 100.1})", R"({"percent": "20"})"}) {
    CHECK_THROWS_WITH(ParseShedBody(wrong), Contains("percent must be a number"));
  }
}

}  // namespace
}  // namespace idlegate::admin

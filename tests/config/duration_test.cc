#include "config/duration.h"

#include <doctest/doctest.h>

#include <random>

namespace idlegate {
namespace {

using namespace std::chrono_literals;

std::optional<Duration> Read(std::string_view text) {
  std::string cause;
  return ParseDuration(text, cause);
}

std::string Cause(std::string_view text, decltype(ParseDuration)* parse = ParseDuration) {
  std::string cause;
  CHECK_FALSE(parse(text, cause));
  return cause;
}

TEST_CASE("a duration is read as people write it") {
  CHECK(Read("500ms") == 500ms);
  CHECK(Read("30 s") == 30s);
  CHECK(Read(" 30S ") == 30s);
  CHECK(Read("010s") == 10s);
  CHECK(Read("1.5m") == 90s);
  CHECK(Read(".5s") == 500ms);
  CHECK(Read("0.1s") == 100ms);
  CHECK(Read("1h30m") == 90min);
  CHECK(Read("1 hour 30 min") == 90min);
  CHECK(Read("7d") == 168h);
  CHECK(Read("250us") == 250us);
  CHECK(Read("0s") == 0s);
  CHECK(Read("Off") == kOff);
}

TEST_CASE("a fraction of a nanosecond rounds up, so that nothing is early") {
  CHECK(Read("1.00000000000000000000000001s") == 1s + 1ns);
}

TEST_CASE("a bare number gets a hint") {
  CHECK(Cause("30").find("write 30s") != std::string::npos);
}

TEST_CASE("what is not a duration is refused") {
  for (const char* text : {"", "s", "-1s", "1,5s", "1.s", "1..5s", "1e3s", "1m30", "30s1m", "1s1s",
                           "1w", "0x10s", "10:30", "inf"}) {
    CHECK_MESSAGE(Cause(text).find("is not a duration") != std::string::npos, text);
  }
}

TEST_CASE("no duration wraps") {
  CHECK(Read("36500d") == kMaxDuration);
  for (const char* text : {"36500d1us", "36500.1d", "18446744073709551617s",
                           "9223372036854775807us", "99999999999999999999999999d"}) {
    CHECK_MESSAGE(Cause(text).find("is longer than 36500d") != std::string::npos, text);
  }
}

TEST_CASE("a timeout is never zero") {
  for (const char* text : {"0", "0s", "0.0ms", "999us"}) {
    CHECK(Cause(text, ParseTimeout) == "must be at least 1ms; write off for none");
  }
}

TEST_CASE("a formatted duration is short and reads back exactly") {
  CHECK(FormatDuration(90s) == "1m30s");
  CHECK(FormatDuration(10s) == "10s");
  CHECK(FormatDuration(1500ms) == "1.5s");
  CHECK(FormatDuration(100ms) == "100ms");
  CHECK(FormatDuration(25h) == "1d1h");
  CHECK(FormatDuration(kOff) == "off");
  std::mt19937_64 random(1);
  for (int i = 0; i < 2000; ++i) {
    const Duration duration((random() % kMaxDuration.count()) >> (i % 63));
    CHECK(Read(FormatDuration(duration)) == duration);
  }
}

}  // namespace
}  // namespace idlegate

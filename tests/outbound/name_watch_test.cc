#include "server/outbound/name_watch.h"

#include <doctest/doctest.h>

namespace idlegate {
namespace {

TimePoint Second(int number) { return TimePoint(std::chrono::seconds(number)); }

TEST_CASE("a name has moved when a new address takes the place of an old one") {
  AddressHistory history;
  CHECK_FALSE(history.Record({"a"}, Second(1)));
  CHECK_FALSE(history.Record({"b", "a"}, Second(2)));
  CHECK(history.Record({"b", "c"}, Second(3)));
  CHECK_FALSE(history.Holds("a"));
  CHECK(history.Holds("b"));
  CHECK_FALSE(history.Record({"c", "b"}, Second(4)));
}

TEST_CASE("a name that answers with its addresses in turn moves only until all are known") {
  AddressHistory history;
  history.Record({"a"}, Second(1));
  CHECK(history.Record({"b"}, Second(2)));
  for (int second = 3; second < 200; ++second) {
    CHECK_FALSE(history.Record({second % 2 == 1 ? "a" : "b"}, Second(second)));
    CHECK(history.Holds("b"));
  }
}

TEST_CASE("an address that is only withdrawn is given up after a minute") {
  AddressHistory history;
  history.Record({"a", "b"}, Second(1));
  CHECK_FALSE(history.Record({"a"}, Second(60)));
  CHECK(history.Record({"a"}, Second(61)));
  CHECK_FALSE(history.Holds("b"));
}

}  // namespace
}  // namespace idlegate

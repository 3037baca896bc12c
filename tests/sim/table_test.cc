#include <doctest/doctest.h>

#include <map>
#include <vector>

#include "server/worker/connection_table.h"
#include "tests/sim/random.h"

namespace idlegate::sim {
namespace {

Connection& Add(ConnectionTable& table, SessionId id) {
  return table.Add(nullptr, Session::Accepted(id, {}, {}));
}

TEST_CASE("the connection table agrees with a map, and an old reference finds nothing") {
  Random random(7);
  ConnectionTable table;
  std::map<SessionId, ConnectionRef> model;
  SessionId last = 0;
  for (int step = 0; step < 20'000; ++step) {
    const bool growing = step / 2500 % 2 == 0;
    const auto next = model.lower_bound(random.Between(0, last));
    if (next == model.end() || random.OneIn(10) != growing) {
      last += random.Between(1, 3);
      model[last] = table.RefOf(Add(table, last));
    } else {
      const auto [id, ref] = *next;
      REQUIRE(table.Find(id) == table.Find(ref));
      table.Remove(*table.Find(id));
      model.erase(next);
      REQUIRE(table.Find(id) == nullptr);
      REQUIRE(table.Find(ref) == nullptr);
    }
    table.Compact();
    const SessionId after = random.Between(0, last);
    auto expected = model.upper_bound(after);
    int left = 3;
    table.ForEach(after, [&](const Connection& connection) {
      REQUIRE(connection.session.id() == expected++->first);
      return --left != 0;
    });
    REQUIRE((left == 0 || expected == model.end()));
    REQUIRE(table.size() == model.size());
  }
}

TEST_CASE("an emptied table keeps one chunk, in whatever order its connections left") {
  ConnectionTable table;
  Add(table, 1);
  const size_t one_chunk = table.allocated_bytes();
  for (SessionId id = 2; id <= 2000; ++id) Add(table, id);
  for (SessionId id = 2000; id != 0; --id) table.Remove(*table.Find(id));
  CHECK(table.allocated_bytes() == one_chunk);
}

TEST_CASE("the connection table finds an id behind a long run of removed entries") {
  constexpr SessionId kStaying = 1000;
  ConnectionTable table;
  for (SessionId id = 1; id <= kStaying; ++id) Add(table, id);
  for (SessionId id = kStaying + 1; id <= 5 * kStaying; ++id) {
    Connection& passing = Add(table, id);
    REQUIRE(table.Find(id) == &passing);
    table.Remove(passing);
    REQUIRE(table.Find(id) == nullptr);
    REQUIRE(table.Find(kStaying) != nullptr);
    table.Compact();
  }
}

}  // namespace
}  // namespace idlegate::sim

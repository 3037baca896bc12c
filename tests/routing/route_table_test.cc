// Holds the table against a search of every route, and the choice against backends' own readings.
#include <doctest/doctest.h>

#include <random>

#include "server/routing/route_choice.h"
#include "tests/routing/backend_readings.h"
#include "tests/routing/tables.h"

namespace idlegate {
namespace {

using backend_readings::IsUnder;

class Dice {
 public:
  explicit Dice(uint32_t seed) : engine_(seed) {}

  size_t Below(size_t limit) { return engine_() % limit; }
  std::string Of(std::initializer_list<const char*> words) {
    return words.begin()[Below(words.size())];
  }
  std::string Path(size_t most_segments) {
    std::string path;
    for (size_t left = Below(most_segments + 1); left != 0; --left) path += Of({"/a", "/b", "/ab"});
    return path;
  }
  std::string Alpn() { return Of({"", "", "http/1.1", "x"}); }

  SampleRoute Route() {
    SampleRoute route{static_cast<Speaks>(Below(2) * Below(5)), {.alpn = Alpn()}};
    for (size_t left = Below(3); left != 0; --left) {
      route.match.hosts.push_back(Of({"a", "b", "a.b", "*.b", "*.a.b", "b.a.b"}));
    }
    if (route.speaks <= Speaks::kEither) route.match.path = Path(3);
    return route;
  }

 private:
  std::mt19937 engine_;
};

bool HasHost(const SampleRoute& route, std::string_view host) {
  return route.match.hosts.empty() || std::ranges::any_of(route.match.hosts, [&](const auto& it) {
           return it[0] == '*' ? host.ends_with(it.substr(1)) : host == it;
         });
}

size_t FirstThat(const std::vector<SampleRoute>& routes, const auto& matches) {
  const auto first = std::ranges::find_if(routes, matches);
  return first != routes.end() ? static_cast<size_t>(first - routes.begin()) : RouteTable::kNone;
}

TEST_CASE("the table finds what a search of every route finds") {
  for (uint32_t seed = 0; seed < 300; ++seed) {
    Dice dice(seed);
    std::vector<SampleRoute> routes(1 + dice.Below(12));
    for (SampleRoute& route : routes) route = dice.Route();
    const RouteTable table = TableOf(routes);
    for (int client = 0; client < 30; ++client) {
      const std::string host = dice.Of({"", "a", "b", "ab", "a.b", "aa.b", "b.a.b", "a.b.a.b"});
      const std::string alpn = dice.Alpn();
      const std::string path = dice.Path(4).append(dice.Of({"", "/"}));
      INFO("seed ", seed, ": ", host, " ", alpn, " ", path);
      const auto stream = [&](const SampleRoute& it) {
        return it.speaks != Speaks::kHttp && it.match.path.empty() && HasHost(it, host) &&
               (it.match.alpn.empty() || it.match.alpn == alpn);
      };
      const auto any_request = [&](const SampleRoute& it) {
        return it.speaks <= Speaks::kEither &&
               (it.match.alpn.empty() ? alpn != "x" : it.match.alpn == alpn);
      };
      const auto any_path = [&](const auto& it) { return any_request(it) && HasHost(it, host); };
      const auto whole = [&](const auto& it) {
        return any_path(it) && IsUnder(path, it.match.path);
      };
      REQUIRE(table.ForStream(host, alpn) == FirstThat(routes, stream));
      REQUIRE(table.ForAnyRequest(alpn) == FirstThat(routes, any_request));
      REQUIRE(table.ForAnyPath(host, alpn) == FirstThat(routes, any_path));
      REQUIRE(table.ForPath(host, alpn, path) == FirstThat(routes, whole));
      REQUIRE(table.ForPath(host, alpn, *LenientPath::Read(path)) == FirstThat(routes, whole));
    }
    CHECK(table.Named("0") == 0);
    CHECK(table.Named("none") == RouteTable::kNone);
  }
}

TEST_CASE("no backend's reading of an admitted path belongs to another route") {
  size_t admitted = 0;
  size_t refused = 0;
  for (uint32_t seed = 0; seed < 200; ++seed) {
    Dice dice(seed);
    std::vector<SampleRoute> routes(4);
    for (size_t i = 0; i < 3; ++i)
      routes[i].match.path = dice.Path(1).append(dice.Of({"/a", "/b"}));
    const RouteTable table = TableOf(routes);
    for (int request = 0; request < 40; ++request) {
      std::string path = "/";
      for (size_t left = dice.Below(8); left != 0; --left) {
        path += dice.Of({"a",     "b",   "/a", "/b",     "/",   "A",   "%61", "%2F",
                         "%252f", "\\",  ";",  ";x%2Fx", "%3B", "%3F", "#",   "%00",
                         "%09",   "%20", ".",  "%2e",    "%",   "%25"});
      }
      const RouteChoice choice = ChooseRoute(table, "", {.bytes = RequestFor(path)});
      ++(choice.kind == RouteChoice::Kind::kRequest ? admitted : refused);
      if (choice.kind != RouteChoice::Kind::kRequest) continue;
      for (int backend = 0; backend < 4; ++backend) {
        std::string read = path;
        for (int step = 0; step < 8; ++step) {
          backend_readings::kSteps.at(dice.Below(backend_readings::kSteps.size()))(read);
          const auto owns = [&](const SampleRoute& it) { return IsUnder(read, it.match.path); };
          INFO("seed ", seed, ": ", path, " as ", read);
          REQUIRE(FirstThat(routes, owns) == choice.route);
        }
      }
    }
  }
  CHECK(admitted > 2000);
  CHECK(refused > 500);
}

}  // namespace
}  // namespace idlegate

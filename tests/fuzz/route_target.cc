// The choice of a route, and the readings of a request's host and path behind it.
#include "server/protocol/http/http_head.h"
#include "server/routing/route_choice.h"
#include "tests/fuzz/targets.h"
#include "tests/routing/backend_readings.h"
#include "tests/routing/tables.h"

namespace idlegate::fuzz {
namespace {

RouteChoice ChooseAtAnySplit(const RouteTable& table, const RouteQuery& query, size_t piece) {
  RouteQuery part{query.server_name, query.alpn};
  RouteChoice choice = ChooseRoute(table, "/up", part);
  while (choice.kind == RouteChoice::Kind::kWait && part.bytes.size() < query.bytes.size()) {
    part.seen = part.bytes.size();
    part.bytes = query.bytes.substr(0, part.seen + piece);
    choice = ChooseRoute(table, "/up", part);
  }
  Require(choice == ChooseRoute(table, "/up", query), "any split gives the same choice");
  return choice;
}

}  // namespace

// The first four bytes choose the split and a backend's steps. The rest is taken in turn as a
// client's first bytes, its server name, its Host and its path.
void Routes(std::string_view input) {
  static const std::vector<SampleRoute> routes{{Speaks::kHttp, {.path = "/a/b"}},
                                               {Speaks::kHttp, {.path = "/a"}},
                                               {Speaks::kHttp, {.hosts = {"b", "*.b"}}},
                                               {Speaks::kEither}};
  static const RouteTable table = TableOf(routes);
  if (input.size() < 4) return;
  const std::string_view dice = input.substr(0, 4);
  const std::string text(input.substr(4));
  const size_t piece = 1 + static_cast<uint8_t>(dice[0]);

  const RouteChoice first = ChooseAtAnySplit(table, {.bytes = text}, piece);
  const auto head = HttpHead::Parse(HttpHead::Kind::kRequest,
                                    std::string_view(text).substr(0, HttpHead::FindEnd(text, 0)));
  Require(first.kind != RouteChoice::Kind::kStream || !head, "no request passes for a stream");
  ChooseAtAnySplit(table, {text, "", RequestFor("/", text)}, piece);
  const std::optional<std::string> host = HostName(text);
  Require(!host || HostName(*host) == host, "a host's name reads back as itself");

  if (text.find_first_of(" \r\n") != std::string::npos) return;
  std::string path = "/" + text;
  const RouteChoice choice = ChooseAtAnySplit(table, {.bytes = RequestFor(path)}, piece);
  if (choice.kind != RouteChoice::Kind::kRequest) return;
  backend_readings::CutAt(path, "?");
  for (size_t step = 0; step < 2 * dice.size(); ++step) {
    const size_t die = static_cast<uint8_t>(dice[step / 2]) >> (step % 2 * 4) & 15U;
    backend_readings::kSteps.at(die % backend_readings::kSteps.size())(path);
    const auto owner = std::ranges::find_if(routes, [&](const SampleRoute& route) {
      return route.match.hosts.empty() && backend_readings::IsUnder(path, route.match.path);
    });
    Require(owner == routes.begin() + static_cast<ptrdiff_t>(choice.route),
            "no backend's reading of a path belongs to another route");
  }
}

}  // namespace idlegate::fuzz

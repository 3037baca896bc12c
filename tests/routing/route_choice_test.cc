#include "server/routing/route_choice.h"

#include <doctest/doctest.h>

#include "server/protocol/http/http_head.h"
#include "tests/routing/tables.h"

namespace idlegate {
namespace {

using enum Speaks;

std::string Summary(const RouteChoice& choice) {
  switch (choice.kind) {
    case RouteChoice::Kind::kWait:
      return "wait";
    case RouteChoice::Kind::kStream:
      return "stream " + std::to_string(choice.route);
    case RouteChoice::Kind::kRequest:
      return "request " + std::to_string(choice.route);
    case RouteChoice::Kind::kHealthCheck:
      return "health";
    case RouteChoice::Kind::kRefusal:
      break;
  }
  return choice.status.empty() ? "close" : std::string(choice.status.substr(0, 3));
}

// It also checks that the bytes give the same choice when they come one by one.
std::string Chosen(const RouteTable& table, const RouteQuery& query, std::string_view health = "") {
  const RouteChoice whole = ChooseRoute(table, health, query);
  RouteQuery part{query.server_name, query.alpn};
  RouteChoice choice = ChooseRoute(table, health, part);
  for (; choice.kind == RouteChoice::Kind::kWait && part.seen < query.bytes.size(); ++part.seen) {
    part.bytes = query.bytes.substr(0, part.seen + 1);
    choice = ChooseRoute(table, health, part);
  }
  CHECK(Summary(choice) == Summary(whole));
  return Summary(whole);
}

TEST_CASE("a route without HTTP is chosen at once unless an earlier one could take a request") {
  const RouteTable table = TableOf({{kHttp, {.hosts = {"web"}, .path = "/a"}},
                                    {kFrames, {.hosts = {"web", "bus"}}},
                                    {kFrames, {.alpn = "x"}},
                                    {kHttp, {.hosts = {"late"}}},
                                    {kFrames}});
  CHECK(Chosen(table, {"Bus."}) == "stream 1");
  CHECK(Chosen(table, {"other"}) == "stream 4");
  CHECK(Chosen(table, {"web", "x"}) == "stream 1");
  CHECK(Chosen(table, {"late", "x"}) == "stream 2");
  for (const std::string_view name : {"web", "late", ""}) CHECK(Chosen(table, {name}) == "wait");
  CHECK(Chosen(table, {"web", "http/1.1", "\x10"}) == "stream 1");
  CHECK(Chosen(table, {"web", "http/1.1", RequestFor("/a", "web")}) == "request 0");
  CHECK(Chosen(table, {"web", "http/1.1", RequestFor("/b", "web")}) == "404");
}

TEST_CASE("the first line tells whether a client speaks HTTP") {
  const RouteTable table = TableOf({{kHttp, {.path = "/a"}}, {kFrames}});
  for (const std::string_view bytes :
       {"PING\n", "CONNECT\n", "GET a value\n", "\n\n", "\r\n\r\n"}) {
    CAPTURE(bytes);
    CHECK(Chosen(table, {.bytes = bytes}) == "stream 1");
  }
  CHECK(Chosen(table, {.bytes = std::string(100, '\r')}) == "stream 1");
  CHECK(Chosen(table, {.bytes = "GE"}) == "wait");
  CHECK(Chosen(table, {.bytes = "\r\n" + RequestFor("/a")}) == "request 0");
  CHECK(Chosen(table, {.bytes = "GET /a HTTP/1.1\r\n\x01\r\n\r\n"}) == "400");
  CHECK(Chosen(TableOf({{kHttp}}), {.bytes = "\x16\x03"}) == "400");
}

TEST_CASE("a route that may do without HTTP takes no request that the table has not judged") {
  const RouteTable table = TableOf({{kEither, {.hosts = {"bus"}}}, {kHttp, {.hosts = {"web"}}}});
  CHECK(Chosen(table, {"bus"}) == "wait");
  CHECK(Chosen(table, {"bus", "x", "STOMP\n"}) == "stream 0");
  CHECK(Chosen(table, {"bus", "", RequestFor("/", "bus")}) == "request 0");
  CHECK(Chosen(table, {"bus", "", RequestFor("/", "web")}) == "421");
  CHECK(Chosen(table, {"bus", "x", RequestFor("/", "bus")}) == "404");
  CHECK(Chosen(TableOf({{kEither, {.path = "/a"}}}), {.bytes = "STOMP\n"}) == "400");
}

TEST_CASE("a route that relays any bytes takes a request in its turn") {
  const RouteTable table = TableOf({{kHttp, {.path = "/a"}}, {kAnything}});
  CHECK(Chosen(table, {.bytes = RequestFor("/b")}) == "stream 1");
  CHECK(Chosen(table, {.bytes = RequestFor("/%61")}) == "400");
}

TEST_CASE("Host chooses, and SNI may not lead to another route") {
  const RouteTable table = TableOf({{kHttp, {.hosts = {"a", "*.a"}}}, {kHttp, {.hosts = {"b"}}}});
  CHECK(Chosen(table, {"x.a", "", RequestFor("/", "A.:1")}) == "request 0");
  CHECK(Chosen(table, {"none", "", RequestFor("/", "b")}) == "request 1");
  CHECK(Chosen(table, {"a", "", RequestFor("/", "b")}) == "421");
  CHECK(Chosen(table, {"a", "", RequestFor("/", "none")}) == "421");
  CHECK(Chosen(table, {"none", "", RequestFor("/", "none")}) == "404");
  CHECK(Chosen(table, {"a", "x"}) == "close");
  CHECK(Chosen(table, {.bytes = "GET / HTTP/1.0\r\n\r\n"}) == "400");
  CHECK(Chosen(TableOf({{kHttp}}), {.bytes = "GET / HTTP/1.0\r\n\r\n"}) == "request 0");
}

TEST_CASE("a name in the last segment may hold anything but a dot segment") {
  const RouteTable table = TableOf({{kHttp, {.path = "/Ocpp"}}, {kHttp}});
  for (const std::string_view name : {"CP%2F1", "a%20b", "CP%231%2F2", "a.", "%25", "a?b=/../"}) {
    CAPTURE(name);
    CHECK(Chosen(table, {.bytes = RequestFor(std::string("/Ocpp/").append(name))}) == "request 0");
  }
  CHECK(Chosen(table, {.bytes = RequestFor("/Ocpp/%2e%2e")}) == "400");
  CHECK(Chosen(table, {.bytes = RequestFor("/ocpp/a")}) == "400");
}

TEST_CASE("a health check needs no route, but delays no server that could speak first") {
  const std::string check = "GET /up HTTP/1.0\r\n\r\n";
  CHECK(Chosen(TableOf({{kHttp, {.hosts = {"a"}}}}), {.bytes = check}, "/up") == "health");
  CHECK(Chosen(TableOf({{kFrames, {.alpn = "x"}}}), {.bytes = check}, "/up") == "health");
  CHECK(Chosen(TableOf({{kGreeting}}), {.bytes = check}, "/up") == "health");
  CHECK(Chosen(TableOf({{kFrames}}), {}, "/up") == "stream 0");
}

TEST_CASE("a request is waited for up to the size of a head") {
  const RouteTable table = TableOf({{kHttp}});
  const size_t room = HttpHead::kMaxSize - RequestFor("/").size();
  CHECK(Chosen(table, {.bytes = RequestFor("/" + std::string(room, 'a'))}) == "request 0");
  CHECK(Chosen(table, {.bytes = RequestFor("/" + std::string(room + 1, 'a'))}) == "431");
}

TEST_CASE("a client's words reach the log without control characters") {
  const RouteChoice choice = ChooseRoute(TableOf({{kFrames, {.hosts = {"a"}}}}), "", {"b\n\x9b"});
  CHECK(choice.cause.find(R"("b?)") != std::string::npos);
  CHECK(choice.cause.find_first_of("\n\x9b") == std::string::npos);
}

}  // namespace
}  // namespace idlegate

#include "server/admin/routes.h"

#include <doctest/doctest.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>

#include "config/timeouts.h"

namespace idlegate::admin {
namespace {

// "GET /presence guarded? after limit": all that the table and the description must agree on.
std::string Signature(std::string method, std::string_view path, bool needs_no_token,
                      const std::set<std::string>& parameters) {
  std::ranges::transform(method, method.begin(), [](char c) { return std::toupper(c); });
  std::string text =
      method.append(" ").append(path).append(needs_no_token ? " open?" : " guarded?");
  for (const std::string& name : parameters) text += name.empty() ? "" : " " + name;
  return text;
}

YAML::Node OpenApi() { return YAML::LoadFile(SOURCE_DIR "/docs/openapi.yaml"); }

std::set<std::string> QueryParameters(const YAML::Node& api, const YAML::Node& operation) {
  std::set<std::string> names;
  for (const YAML::Node& entry : operation["parameters"]) {
    const auto reference = entry["$ref"].as<std::string>("");
    const YAML::Node parameter =
        reference.empty()
            ? entry
            : api["components"]["parameters"][reference.substr(reference.rfind('/') + 1)];
    if (parameter["in"].Scalar() == "query") names.insert(parameter["name"].Scalar());
  }
  return names;
}

TEST_CASE("the OpenAPI file has each route, with its parameters and its guard, and no other") {
  const YAML::Node api = OpenApi();
  std::set<std::string> described;
  for (const auto& path : api["paths"]) {
    for (const auto& method : path.second) {
      if (method.first.Scalar() == "parameters") continue;
      const YAML::Node& operation = method.second;
      described.insert(Signature(method.first.Scalar(), path.first.Scalar(),
                                 operation["security"].IsDefined(),
                                 QueryParameters(api, operation)));
    }
  }
  for (const ApiRoute& route : Routes()) {
    const bool open = route.audience == Audience::kProbe || route.audience == Audience::kBrowser;
    std::set<std::string> parameters;
    for (const std::string_view name : route.parameters) parameters.emplace(name);
    const std::string served = Signature(std::string(route.method), route.path, open, parameters);
    CHECK_MESSAGE(described.erase(served) == 1, "not described: ", served);
  }
  for (const std::string& rest : described) FAIL_CHECK("not served: ", rest);
}

TEST_CASE("the OpenAPI file names the timeouts that can be overridden") {
  const YAML::Node names = OpenApi()["components"]["schemas"]["Timeouts"]["propertyNames"]["enum"];
  CHECK(std::ranges::equal(names.as<std::vector<std::string>>(), kOverridableTimeouts, {}, {},
                           &TimeoutKey::name));
}

TEST_CASE("a subject is one segment, decoded after the path is split") {
  const RouteMatch match = FindRoute("POST", "/presence/a%2Fsend%00+%25/send");
  REQUIRE(match.route != nullptr);
  CHECK(match.route->path == "/presence/{identity}/send");
  CHECK(match.subject == std::string("a/send\0+%", 9));
  CHECK(FindRoute("GET", "/presence/send").subject == "send");
}

TEST_CASE("a path that fits no pattern has no route and no methods") {
  for (const std::string path : {"", "/session", "/sessions/", "/sessions//send", "/sessions/a/b",
                                 "/sessions/a/send/", "/static/../metrics", "/healthzz"}) {
    CAPTURE(path);
    const RouteMatch match = FindRoute("GET", path);
    CHECK(match.route == nullptr);
    CHECK(match.allow.empty());
  }
}

TEST_CASE("a wrong method learns the right ones, and HEAD is GET") {
  CHECK(FindRoute("PUT", "/sessions/a").allow == "GET, PATCH, DELETE");
  CHECK(FindRoute("HEAD", "/readyz").route == FindRoute("GET", "/readyz").route);
}

TEST_CASE("no parameter is ignored") {
  const ApiRoute& kick = *FindRoute("DELETE", "/sessions/a").route;
  CHECK_NOTHROW(CheckParameters(kick, {.query = {{"after", "1s"}}}));
  CHECK_THROWS_WITH(CheckParameters(kick, {.query = {{"afer", "1s"}}}),
                    "unknown parameter `afer`: this route takes after");
  CHECK_THROWS_WITH(CheckParameters(kick, {.query = {{"after", "1s"}, {"after", "2s"}}}),
                    "the parameter `after` is given twice");
  CHECK_THROWS_WITH(
      CheckParameters(*FindRoute("POST", "/drain").route, {.query = {{"over", "1m"}}}),
      "unknown parameter `over`: this route takes none");
}

}  // namespace
}  // namespace idlegate::admin

#include "server/protocol/http/request_target.h"

#include <doctest/doctest.h>

namespace idlegate {
namespace {

std::string LenientText(std::string_view path) {
  const std::optional<LenientPath> reading = LenientPath::Read(path);
  return !reading ? "refused" : reading->text + (reading->open_ended ? "..." : "");
}

TEST_CASE("a host is compared without its case, its port or its final dot") {
  CHECK(HostName("Chat.Example.COM.:8443") == "chat.example.com");
  CHECK(HostName("my_host:") == "my_host");
  CHECK(HostName("127.0.0.1:80") == "127.0.0.1");
  CHECK(HostName("[::FFFF:1.2.3.4]:80") == "[::ffff:1.2.3.4]");
  CHECK(HostName(std::string(253, 'a') + "."));
}

TEST_CASE("a host that backends could read in two ways is refused") {
  for (const std::string_view field :
       {"",      ".",   ":80",     "a..",    ".a",   "a..b",       "a:1:2", "a:x",
        "a:1@b", "a@b", "a b",     "a,b",    "a/b",  "a%2eb",      "*.a",   "\u212a",
        "[",     "[]",  "[ab.cd]", "[::1]a", "[::1", "[::1%25lo]", "::1"}) {
    CAPTURE(field);
    CHECK_FALSE(HostName(field));
  }
  CHECK_FALSE(HostName(std::string(254, 'a')));
}

TEST_CASE("a path is read as leniently as any backend could") {
  for (const std::string_view path :
       {"/a/k", "/A/K/", "/a///k", "/a\\k", "/%61%2Fk", "/%2561%255ck", "/%%36%31/k", "/%u0061/k",
        "/a;x=1/k;y", "/;/a/k", "/a%3Fx/k#y", "/a%00x/k", "/a. ./%20k%20", "/a/%09k", "/%6%0a1/k",
        "/a%c0%afk", "/a/%e2%84%aa"}) {
    CAPTURE(path);
    CHECK(LenientText(path) == "/a/k");
  }
  CHECK(LenientText("/").empty());
  CHECK(LenientText("/.well-known/a..b/100%/%zz%4") == "/.well-known/a..b/100%/%zz%4");
  CHECK(LenientText("/ocpp/CP%2F1") == "/ocpp/cp/1");
  CHECK(LenientText("/ocpp/a%20b") == "/ocpp/a b");
}

TEST_CASE("a dot segment is found in any disguise") {
  for (const std::string_view path : {"/.", "/a/../b", "/a/%2e%2E", "/a/%252e./b", "/a\\..\\b",
                                      "/..;x/", "/a/..%20/", "/.../", "/a;%2F..", "/.%09./"}) {
    CAPTURE(path);
    CHECK(LenientText(path) == "refused");
  }
}

TEST_CASE("a slash inside a parameter, or two at the start, leaves the rest of the path open") {
  CHECK(LenientText("/a;x%2Fy/b") == "/a...");
  CHECK(LenientText("//a/b") == "...");
  CHECK(LenientText("/a;x%2Fy/..") == "refused");
}

TEST_CASE("encoding of any depth is undone in one pass") {
  std::string path = "/%";
  for (int depth = 0; depth < 16'000; ++depth) path += "25";
  CHECK(LenientText(path + "61") == "/a");
}

}  // namespace
}  // namespace idlegate

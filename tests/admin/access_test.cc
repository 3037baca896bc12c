#include "server/admin/access.h"

#include <doctest/doctest.h>

namespace idlegate::admin {
namespace {

using enum Audience;
using enum HttpStatus;

HttpStatus Verdict(const AccessPolicy& policy, const HttpRequest& request,
                   Audience audience = kOperator) {
  return policy.Refusal(request, audience).value_or(HttpResponse{}).status;
}

TEST_CASE("with a token, only probes and static files pass without it") {
  for (const bool loopback : {true, false}) {
    const AccessPolicy policy{"s3cret", loopback};
    CHECK(Verdict(policy, {}, kProbe) == kOk);
    CHECK(Verdict(policy, {}, kBrowser) == kOk);
    CHECK(Verdict(policy, {}, kScraper) == kUnauthorized);
    CHECK(Verdict(policy, {}, kOperator) == kUnauthorized);
    CHECK(Verdict(policy, {.host = "gw.example", .authorization = "Bearer s3cret"}) == kOk);
  }
}

TEST_CASE("a token must match whole, and its scheme may have any case") {
  const AccessPolicy policy{"s3cret", true};
  CHECK(Verdict(policy, {.authorization = "bearer   s3cret"}) == kOk);
  for (const std::string wrong : {"", "Bearer", "Bearer ", "Bearer s3cre", "Bearer s3crets",
                                  "Bearer S3CRET", "Bearers3cret", "Basic s3cret", "s3cret"}) {
    CAPTURE(wrong);
    CHECK(Verdict(policy, {.authorization = wrong}) == kUnauthorized);
  }
}

TEST_CASE("the send token opens the routes that send and no other, with or without a token") {
  for (const AccessPolicy& policy :
       {AccessPolicy{"s3cret", true, "send"}, AccessPolicy{"", false, "send"},
        AccessPolicy{"", true, "send"}}) {
    const HttpRequest request{.host = "gw.example", .authorization = "Bearer send"};
    CHECK(Verdict(policy, request, kSender) == kOk);
    CHECK(Verdict(policy, request, kProbe) == kOk);
    CHECK(Verdict(policy, request, kOperator) == kForbidden);
    const bool open = policy.token.empty() && policy.bound_to_loopback;
    CHECK(Verdict(policy, {}, kSender) == (open ? kOk : kUnauthorized));
    CHECK(Verdict(policy, {.authorization = "Bearer "}, kSender) == (open ? kOk : kUnauthorized));
  }
  CHECK(Verdict({"", false}, {.authorization = "Bearer "}, kSender) == kForbidden);
}

TEST_CASE("with no token, a bind off loopback serves only health and metrics") {
  const AccessPolicy policy{"", false};
  CHECK(Verdict(policy, {.host = "gw.example"}, kProbe) == kOk);
  CHECK(Verdict(policy, {.host = "gw.example"}, kScraper) == kOk);
  CHECK(Verdict(policy, {.host = "localhost"}, kBrowser) == kForbidden);
  CHECK(Verdict(policy, {.host = "localhost", .authorization = "Bearer "}) == kForbidden);
}

TEST_CASE("with no token, a loopback bind refuses a foreign Host all but the probes") {
  const AccessPolicy policy{"", true};
  CHECK(Verdict(policy, {}) == kOk);
  for (const std::string own :
       {"localhost", "LocalHost:9", "127.0.0.1:7001", "127.8.0.1", "[::1]:80", "[::1]"}) {
    CAPTURE(own);
    CHECK(Verdict(policy, {.host = own}) == kOk);
  }
  for (const std::string foreign :
       {"", "site.example", "localhost.site.example", "127.0.0.1.site.example:80", "192.0.2.1:7001",
        "0.0.0.0:7001"}) {
    CAPTURE(foreign);
    CHECK(Verdict(policy, {.host = foreign}) == kForbidden);
    CHECK(Verdict(policy, {.host = foreign}, kScraper) == kForbidden);
    CHECK(Verdict(policy, {.host = foreign}, kProbe) == kOk);
  }
}

TEST_CASE("with no token, a loopback bind serves no page but its own") {
  const AccessPolicy policy{"", true};
  CHECK(Verdict(policy, {.host = "localhost:7001", .origin = "http://localhost:7001"}) == kOk);
  for (const std::string foreign :
       {"null", "", "https://site.example", "http://localhost:3000", "http://localhost:70010"}) {
    CAPTURE(foreign);
    CHECK(Verdict(policy, {.host = "localhost:7001", .origin = foreign}) == kForbidden);
  }
}

}  // namespace
}  // namespace idlegate::admin

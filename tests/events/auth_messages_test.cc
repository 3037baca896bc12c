#include "server/auth/auth_messages.h"

#include "tests/events/hub_rig.h"

namespace idlegate {
namespace {

TEST_CASE("a request to the auth hook is JSON whatever the client sent") {
  HubRig rig;
  const EventFormat format(rig.loop, "gw");
  const std::string body = WriteAuthRequest(
      format, {.listener = rig.listener,
               .identity = Identity("a\"b"),
               .frame = "\xFF",
               .fields = {{"username", "u"}, {"password", "\xFF\xFE"}},
               .headers = {{"cookie", "a=1"}, {"cookie", "b=2"}, {"x", "1"}, {"x", "\xFF"}}});
  CHECK(MemberOf(body, "identity") == "a\"b");
  CHECK(MemberOf(body, "frame_base64") == "/w==");
  CHECK(MemberOf(body, "username") == "u");
  CHECK(MemberOf(body, "password_base64") == "//4=");
  CHECK(MemberOf(body, "headers") == "{\"cookie\":\"a=1; b=2\",\"x\":\"1, \uFFFD\"}");
}

TEST_CASE("an answer may set the identity and timeouts") {
  std::string cause;
  const auto answer = ReadAuthAnswer(
      R"( {"identity": "a", "timeouts": {"heartbeat": "90s", "idle": "off"}, "other": 1})", cause);
  REQUIRE(answer);
  CHECK(answer->identity == "a");
  CHECK(answer->timeouts == TimeoutOverrides{90s, kOff});
  CHECK(ReadAuthAnswer(R"({"identity": 42})", cause).value().identity == "42");
}

TEST_CASE("an answer that sets nothing admits") {
  std::string cause;
  for (const char* body : {"", "OK", "true", "{}", R"({"identity": null, "timeouts": null})"}) {
    const AuthAnswer answer = ReadAuthAnswer(body, cause).value();
    CHECK(answer.admitted);
    CHECK_FALSE(answer.identity);
  }
}

TEST_CASE("an answer that cannot be followed denies, and is not quoted") {
  for (const std::string& body :
       Words{R"({"identity": "hunter2")", R"({"identity": ["hunter2"]})",
             R"({"identity": ")" + std::string(257, 'x') + R"("})", R"({"timeouts": "hunter2"})",
             R"({"timeouts": {"hunter2": "1s"}})", R"({"timeouts": {"idle": "hunter2"}})",
             R"({"timeouts": {"idle": 30}})", R"({"timeouts": {"idle": "0s"}})",
             R"({"identity": )" + std::string(60'000, '[')}) {
    std::string cause;
    CHECK_FALSE(ReadAuthAnswer(body, cause));
    CHECK_FALSE(cause.empty());
    CHECK(cause.find("hunter2") == std::string::npos);
  }
}

}  // namespace
}  // namespace idlegate

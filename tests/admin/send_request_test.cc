#include "server/admin/send_request.h"

#include <doctest/doctest.h>

#include "server/admin/http_message.h"

namespace idlegate::admin {
namespace {

std::string FaultOfSend(const std::string& body) {
  try {
    ParseSendBody(body);
  } catch (const HttpError& error) {
    CHECK(error.status() == HttpStatus::kBadRequest);
    return error.what();
  }
  return "none";
}

std::string ArrayOf(const std::string& element, size_t count) {
  std::string text = "[" + element;
  while (--count != 0) text += "," + element;
  return text + "]";
}

TEST_CASE("a session is chosen once for each message that means it, in their order") {
  SendRequest request = ParseSendBody(R"([
    {"to": {"identities": ["ab", "c", "ab"]}, "text": ""},
    {"to": {"listener": "one"}, "base64": "AP8="},
    {"to": {"prefix": "ab"}, "text": "é"},
    {"to": {"prefix": "a"}, "base64": ""},
    {"to": {"identities": []}, "base64": "AA=="}])");
  CHECK(request.array);
  CHECK(request.messages[1].body == std::string("\0\xff", 2));
  const Broadcast broadcast(std::move(request.messages));
  CHECK(broadcast.ChooseFor("ab", "one") == Broadcast::Choice{0, 1, 2, 3});
  CHECK(broadcast.ChooseFor("a", "two") == Broadcast::Choice{3});
  CHECK(broadcast.ChooseFor("", "one") == Broadcast::Choice{1});
  CHECK(broadcast.ChooseFor("cab", "on").empty());
}

TEST_CASE("a bad message is refused with its place and its cause") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "the body is not JSON"},
      {"7", "the body must be a JSON object"},
      {R"({"text": ""})", "the body needs `to`"},
      {R"({"to": {"prefix": "a"}})", "the body needs exactly one of text and base64"},
      {R"({"to": {"prefix": "a"}, "text": "", "base64": ""})", "the body needs exactly one"},
      {R"({"to": {"prefix": "a"}, "txt": ""})", "unknown key `txt`"},
      {R"({"to": {"prefix": "a", "prefix": "b"}, "text": ""})", "the key `prefix` is given twice"},
      {R"({"to": {}, "text": ""})", "to needs exactly one of identities, prefix and listener"},
      {R"({"to": {"prefix": ""}, "text": ""})", "to.prefix cannot be empty"},
      {R"({"to": {"identities": "a"}, "text": ""})", "to.identities must be an array"},
      {R"([{"to": {"identities": [7]}, "text": ""}])", "each of [0].to.identities must be a str"},
      {R"([{"to": {"listener": "a"}, "text": ""}, {"to": {"listener": "a"}, "text": 1}])",
       "[1].text must be a string"},
      {std::string(100'000, '['), "the body is nested deeper"},
  };
  for (const auto& [body, cause] : cases) CHECK(FaultOfSend(body).substr(0, cause.size()) == cause);
  for (const std::string bad : {"AA", "A===", "AA=A", " AA==", "AB==", "-_-_", "====", "="}) {
    CHECK(FaultOfSend(R"({"to": {"prefix": "a"}, "base64": ")" + bad + "\"}")
              .starts_with("base64 must be standard base64"));
  }
}

TEST_CASE("a request may be as large as its limits, and no larger") {
  const auto request = [](size_t messages, size_t identities) {
    return ArrayOf(R"({"text": "", "to": {"identities": )" + ArrayOf("\"a\"", identities) + "}}",
                   messages);
  };
  CHECK(FaultOfSend(request(1000, 10)) == "none");
  for (const auto& body : {request(1001, 1), request(1, 10'001), ArrayOf("{}", 300'000)}) {
    CHECK(FaultOfSend(body) == "a request may have at most 1000 messages and 10000 identities");
  }
}

}  // namespace
}  // namespace idlegate::admin

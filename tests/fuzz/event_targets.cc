// The parsers of the events module, and its JSON writer.
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "server/auth/auth_messages.h"
#include "server/hub/event_hub.h"
#include "server/protocol/utf8.h"
#include "tests/fuzz/targets.h"

namespace idlegate::fuzz {

void EventState(std::string_view input) {
  // The hubs are never started, so they connect to nothing.
  const Config config{.events = {.webhook = WebhookConfig{"http://127.0.0.1/"},
                                 .redis = RedisConfig{"redis://127.0.0.1"}}};
  spdlog::set_level(spdlog::level::off);
  EventLoop loop;
  EventHub first(loop, config);
  try {
    first.Import(input);
  } catch (const std::runtime_error&) {
    return;
  }
  const std::string state = first.Export();
  EventHub second(loop, config);
  second.Import(state);
  Require(second.Export() == state, "exported state reads back as itself");
}

void EventJson(std::string_view input) {
  std::string cause;
  const auto answer = ReadAuthAnswer(input, cause);
  Require(answer || !cause.empty(), "a refused answer has a cause");
  const std::string identity = answer ? answer->identity.value_or("") : "";
  Require(identity.size() <= IdentityConfig::kMaxSize && IsUtf8(identity), "an identity is valid");

  std::string json = "{";
  JsonWriter(json).Payload(input);
  const auto parsed = nlohmann::json::parse(json + "}");
  Require(!IsUtf8(input) || parsed["text"].get<std::string>() == input,
          "text reads back as itself");
}

}  // namespace idlegate::fuzz

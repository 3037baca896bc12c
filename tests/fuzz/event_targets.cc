// The parsers of the events module, and its JSON writer.
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "server/auth/auth_messages.h"
#include "server/handoff/event_mapping.h"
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
  for (const uint32_t version : {handoff::kFirstVersion, handoff::kFormatVersion}) {
    EventHub first(loop, config);
    try {
      first.Import(handoff::EventsDecoder(version, {}).Decode(input, first.format()));
    } catch (const std::runtime_error&) {
      continue;
    }
    const std::string state = handoff::EncodeEvents(first.Export());
    EventHub second(loop, config);
    second.Import(
        handoff::EventsDecoder(handoff::kFormatVersion, {}).Decode(state, second.format()));
    Require(handoff::EncodeEvents(second.Export()) == state, "exported state reads back as itself");
  }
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

// The settings of the event log and its sinks.
#include "config/names.h"
#include "tests/config/helpers.h"

namespace idlegate {
namespace {

const std::string kPublisher =
    WithListener("protocol: line, messages: event, timeouts: {heartbeat: 30s}");
const std::string kEveryType = "start open close online offline message gap reconnect";
const std::string kAllButMessages = "start open close online offline gap reconnect";

std::string TypeNames(EventTypes types) {
  std::string names;
  for (size_t index = 0; index < kEnumNames<EventType>.size(); ++index) {
    if (types.Has(static_cast<EventType>(index))) {
      names += (names.empty() ? "" : " ") + std::string(kEnumNames<EventType>[index]);
    }
  }
  return names;
}

// Also checks that the description of the settings reads back the same.
EventsConfig ParseEvents(const std::string& keys) {
  const Config config = Parse("events: {" + keys + "}\n" + WithListener(kRaw));
  CHECK(Parse(DescribeConfig(config)).events == config.events);
  return config.events;
}

std::string StdoutTypes(const std::string& keys) {
  return TypeNames(ParseEvents(keys).stdout_types);
}

TEST_CASE("a sink gets the types that it lists, and its gaps") {
  CHECK(StdoutTypes("stdout: {types: [offline, Online]}") == "online offline gap");
  CHECK(TypeNames(ParseEvents("webhook: {url: 'http://a', types: message}").webhook->types) ==
        "message gap");
  CHECK(TypeNames(ParseEvents("webhook: {url: 'http://a'}").webhook->types) == kEveryType);
  CHECK(ParseEvents("stdout: {types: open}").to_stdout);
  CHECK_FALSE(ParseEvents("stdout: false").to_stdout);
}

TEST_CASE("by default stdout leaves out the messages that another sink takes") {
  CHECK(StdoutTypes("") == kEveryType);
  CHECK(StdoutTypes("webhook: {url: 'http://a'}") == kAllButMessages);
  CHECK(StdoutTypes("stdout: true, redis: {url: 'redis://a'}") == kAllButMessages);
  CHECK(StdoutTypes("stdout: {}, redis: {url: 'redis://a'}") == kAllButMessages);
  CHECK(StdoutTypes("webhook: {url: 'http://a', types: [online]}") == kEveryType);
  CHECK(StdoutTypes("stdout: {types: all}, webhook: {url: 'http://a'}") == kEveryType);
}

TEST_CASE("messages for a webhook or Redis need a choice of state") {
  for (const std::string sink : {"webhook: {url: 'http://a'}", "redis: {url: 'redis://a'}"}) {
    const std::string events = "events: {" + sink + "}\n";
    CheckOneFault(events + kPublisher, "state: /var/lib/idlegate");
    CheckOneFault(events + kPublisher, "state: off");
    const std::string publishing = events + kPublisher;
    CHECK(Parse("state: off\n" + publishing).state.empty());
    CHECK(Parse("state: /data\n" + publishing).state == "/data");
    CHECK(Parse(events + WithListener(kRaw)).state.empty());
  }
  CHECK(Parse(kPublisher).state.empty());
}

TEST_CASE("settings of the event log that cannot work") {
  CheckOneFault("state: true\n" + kPublisher, "takes a directory");
  CheckOneFault("events: {max_size: 8MB}\n" + kPublisher, "at least 8MiB");
  CheckOneFault("events: {stdout: {types: [mesage]}}\n" + WithListener(kRaw), "mean message?");
  CheckOneFault("events: {stdout: {types: []}}\n" + WithListener(kRaw), "the list is empty");
  CheckOneFault("events: {stdout: {types: open}}\n" + kPublisher, "nothing would receive");
  CheckOneFault(
      "state: off\nevents: {stdout: no, webhook: {url: 'http://a', types: open}}\n" + kPublisher,
      "nothing would receive");
}

}  // namespace
}  // namespace idlegate

// What the admin side writes: JSON, metrics, and text for a terminal.
#include <doctest/doctest.h>

#include "server/admin/client/terminal.h"
#include "server/admin/http_message.h"
#include "server/admin/metrics.h"

namespace idlegate::admin {
namespace {

TEST_CASE("JSON nests, with commas in the right places") {
  std::string text;
  JsonWriter json(text);
  json.Object().Key("a").Array().Value(-1).Value(0.25).Object().End().Array().End().End();
  json.Field("b", std::optional<int>()).Field("c", "text").End();
  CHECK(JsonResponse(text).body == R"({"a":[-1,0.25,{},[]],"b":null,"c":"text"})"
                                   "\n");
}

TEST_CASE("any bytes stay one JSON string") {
  CHECK(FieldResponse("k", std::string("\"\\\n\0é\xff\x7f\xc2\x9b", 10)).body ==
        "{\"k\":\"\\\"\\\\\\n\\u0000é\\ufffd\\u007f\\u009b\"}\n");
}

TEST_CASE("every byte is escaped alike, wherever it stands in a text") {
  for (int byte = 0; byte < 256; ++byte) {
    const std::string alone(1, static_cast<char>(byte));
    std::string escaped;
    AppendJsonEscaped(alone, escaped);
    REQUIRE((escaped != alone) == (byte < 0x20 || byte == '"' || byte == '\\'));
    for (size_t at = 0; at < 20; ++at) {
      std::string text(20, '\xa0');
      std::string expected = text;
      std::string out;
      AppendJsonEscaped(text.replace(at, 1, alone), out);
      REQUIRE(out == expected.replace(at, 1, escaped));
    }
  }
}

TEST_CASE("a histogram is cumulative and in seconds, and labels are escaped") {
  Readings readings;
  WorkerPoolStats::Listener& listener = readings.workers.listeners.emplace_back();
  listener.name = "a\"\\\n";
  for (const int micros : {100, 101, 6'000'000}) {
    listener.stats.round_trip.Record(std::chrono::microseconds(micros));
  }
  const std::string text = MetricsText(readings);
  const auto has = [&](const std::string& suffix, const std::string& rest) {
    const std::string start = "\nidlegate_heartbeat_round_trip_seconds" + suffix;
    return text.find(start + R"({listener="a\"\\\n")" + rest + "\n") != std::string::npos;
  };
  CHECK(has("_bucket", R"(,le="0.0001"} 1)"));
  CHECK(has("_bucket", R"(,le="0.00025"} 2)"));
  CHECK(has("_bucket", R"(,le="5"} 2)"));
  CHECK(has("_bucket", R"(,le="+Inf"} 3)"));
  CHECK(has("_sum", "} 6.000201"));
  CHECK(has("_count", "} 3"));
}

TEST_CASE("text cannot steer a terminal") {
  CHECK(client::Harmless("naïve 日本 🙂") == "naïve 日本 🙂");
  CHECK(client::Harmless("\x1b[2J\r\n\t\x7f") == R"(\u001b[2J\u000d\u000a\u0009\u007f)");
  CHECK(client::Harmless("\xc2\x9b\xe2\x80\xae\xe2\x80\xac") == R"(\u009b\u202e\u202c)");
  CHECK(client::Harmless("\xe2\x1b") == "\xe2\\u001b");
}

TEST_CASE("a table lines up its harmless cells") {
  CHECK(client::Table({{"ID", "NAME"}, {"a\n", "b\a"}}) == "ID       NAME\na\\u000a  b\\u0007");
}

TEST_CASE("spans, sizes and progress are short") {
  CHECK(client::ShortSpan(999) == "999ms");
  CHECK(client::ShortSpan(59'999) == "59s");
  CHECK(client::ShortSpan(303'000) == "5m03s");
  CHECK(client::ShortSpan(3'600'000) == "1h00m");
  CHECK(client::ShortSpan(int64_t{76} * 3'600'000) == "3d04h");
  CHECK(client::ShortSize(1023) == "1023B");
  CHECK(client::ShortSize(1536) == "1.5K");
  CHECK(client::ShortSize(UINT64_MAX) == "16.0E");
  CHECK(client::ProgressLine(4, 8) == "[###############               ]  50%  4 of 8 left");
  CHECK(client::ProgressLine(0, 0) == "[##############################] 100%  0 of 0 left");
}

}  // namespace
}  // namespace idlegate::admin

#include "tests/protocol/tracker_checks.h"

namespace idlegate::testing::dtu_test {
namespace {

Transcript InOnePacket(const std::string& ping, const std::string& read,
                       Side from = Side::kClient) {
  return Conversation(WithPreset("dtu", "upstream: a:1, heartbeat: {ping: " + ping + "}"))
      .Read(from, read);
}

TEST_CASE("dtu: a ping is removed alone, and from either end of a read") {
  CHECK(InOnePacket("BEAT", "BEAT") == Transcript{"ping:"});
  CHECK(InOnePacket("BEAT", "BEATBEATaBEATbBEATBEAT") ==
        Transcript{"ping:", "ping:", "data:aBEATb", "ping:", "ping:"});
  CHECK(InOnePacket("BEAT", "BEAT", Side::kUpstream) == Transcript{"data:BEAT"});
}

TEST_CASE("dtu: a short ping is removed only from a read that holds nothing else") {
  CHECK(InOnePacket("Q", "QQ") == Transcript{"ping:"});
  for (const char* read : {"Qa", "aQ", "QaQ"}) {
    CHECK(InOnePacket("Q", read) == Transcript{std::string("data:") + read});
  }
}

TEST_CASE("dtu: nothing is held back") {
  const TrackerPreset dtu("dtu", "heartbeat: {ping: BEAT}");
  for (const char* read : {"BEA", "aB"}) CHECK(dtu.PassesWhole(Side::kClient, read));
}

TEST_CASE("dtu: the name is the first packet") {
  const TrackerPreset dtu("dtu", "heartbeat: {ping: BEAT}");
  CHECK(dtu.NameInOneRead("7") == "7");
  CHECK(dtu.NameInOneRead("BEATpump 7\r\nBEAT") == "pump 7");
  CHECK(dtu.NameInOneRead(std::string(256, 'n')) == std::string(256, 'n'));
  CHECK(dtu.NameInOneRead(std::string(257, 'n')) == "absent");
  CHECK(dtu.NameInOneRead("pump" + Hex("01 03 02 0007")) == "absent");
  CHECK(dtu.NameInOneRead("BEAT") == "not accepted");
}

TEST_CASE("dtu: it needs a ping of fixed bytes, and takes no other heartbeat") {
  const auto fault = [](const std::string& keys, const char* cause) {
    CHECK_THROWS_WITH(WithPreset("dtu", "upstream: a:1, " + keys), doctest::Contains(cause));
  };
  fault("", "ping: missing");
  fault("heartbeat: off", "cannot be off");
  fault("heartbeat: {ping: {hex: '01 ?? 02'}}", "must be fixed bytes");
  fault("heartbeat: {ping: a, forward: true}", "serial data");
  for (const char* key : {"pong: b", "match: prefix", "interval: 1s", "between_frames: [b]",
                          "rules: [{ping: b}]", "upstream_interval: 1s"}) {
    fault(std::string("heartbeat: {ping: a, ") + key + "}", "has no use with protocol: dtu");
  }
}

}  // namespace
}  // namespace idlegate::testing::dtu_test

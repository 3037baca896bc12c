// The tracker presets that are only keys of `line`.
#include "tests/protocol/tracker_checks.h"

namespace idlegate::testing::text_trackers_test {
namespace {

const std::string kBeat = "(027000000001BP00027000000001HSO)";
const std::string kAnswer = "(027000000001AP01HSO)";
const std::string kPlace = "270102A2230.1234N11405.1234E000.0130509000.0000000000L00000000)";
const std::string kPosition = "(027000000001BR00" + kPlace;

TEST_CASE("tk103: heartbeats, line endings and stray bytes") {
  const TrackerPreset tk103("tk103");
  CHECK(tk103.Served(kBeat + "\r\n" + kPosition + "\r\nAT" + kBeat) ==
        Transcript{"ping:" + kAnswer, "message:" + kPosition, "stray:AT", "ping:" + kAnswer});
  CHECK(tk103.Relayed(Side::kUpstream, kAnswer + "(027000000001AP05)reset") ==
        Transcript{"pong", "data:(027000000001AP05)reset"});
  for (size_t size = 1; size < kBeat.size(); ++size) {
    const std::string damaged = kBeat.substr(0, size) + kPosition;
    REQUIRE(tk103.Relayed(Side::kClient, damaged + kBeat) ==
            Transcript{"data:" + damaged, "ping:" + kAnswer});
  }
}

TEST_CASE("tk103: the name, and the server's answers") {
  const TrackerPreset tk103("tk103");
  CHECK(tk103.Name("\r\n" + kPosition) == "027000000001");
  CHECK(tk103.Name("(" + kImei + ",ZC20,020127,130509,6,402,0,255)") == kImei);
  CHECK(tk103.Name("(0270000" + kPosition) == "absent");
  CHECK(tk103.Name("(" + kImei + "BR00" + kPlace) == "absent");

  const std::string login = "(027000000001BP05000027000000001" + kPlace;
  CHECK(tk103.Served(login) == AsMessages({login}));
  CHECK(tk103.Acknowledgement(login) == "(027000000001AP05)");
  CHECK(tk103.Acknowledgement("(027000000001BO012" + kPlace) == "(027000000001AS012)");
  CHECK(tk103.Acknowledgement(kPosition).empty());
}

TEST_CASE("queclink: heartbeats, the binary mode and the name") {
  const TrackerPreset queclink("queclink", "timeouts: {heartbeat: 1h}");
  const std::string beat = "+ACK:GTHBD,1A0401,860000000000017,,20270102130000,11F0$";
  const std::string answered = "ping:+SACK:GTHBD,1A0401,11F0$";
  const std::string report = "+RESP:GTFRI,1A0401," + kImei + ",van,0,0,1,20270102130000,11F1$";
  const std::string binary = "+RSP" + Hex("07 00fc1fbf 0017 24 2b 41 2b41434b 24 11f2 0d0a");
  CHECK(queclink.Relayed(Side::kClient, beat + report + binary + beat) ==
        Transcript{answered, "data:" + report + binary, answered});
  CHECK(queclink.PassesWhole(Side::kClient, binary));
  const std::string others = "AT+GTRTO=gv300,1,,,,,,FFFF$+SACK:11F1$";
  CHECK(queclink.Relayed(Side::kUpstream, others + "+SACK:GTHBD,,11F0$") ==
        Transcript{"data:" + others, "pong"});
  for (size_t size = 1; size < beat.size(); ++size) {
    const std::string damaged = beat.substr(0, size) + report;
    REQUIRE(queclink.Relayed(Side::kClient, damaged + beat) ==
            Transcript{"data:" + damaged, answered});
  }

  CHECK(queclink.Name(beat) == kImei);
  CHECK(queclink.Name(report) == kImei);
  CHECK(queclink.Name("+RESP:GTFRI,1A0401,8600,van,11F1$") == "absent");
  CHECK(queclink.Name(report.substr(0, report.size() - 1) + '\0') == kImei);
  CHECK(queclink.NameInOneRead(binary) == "absent");
}

}  // namespace
}  // namespace idlegate::testing::text_trackers_test

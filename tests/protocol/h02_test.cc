#include "tests/protocol/tracker_checks.h"

namespace idlegate::testing::h02_test {
namespace {

const std::string kAddress = "*HQ," + kImei + ",";
const std::string kBeat = kAddress + "HTBT,96#";
const std::string kAnswered = "ping:" + kAddress + "HTBT#";
const std::string kText = kAddress + "V1,130509,A,2230.1234,N,11405.1234,E,0.00,0,020127,FFFFFBFF#";

// Each model has its own size, and the last bytes may be anything.
const std::vector<std::string> kPositions{H02Position("*"),
                                          H02Position("$"),
                                          H02Position(Hex("1f 2a48 2423 58")),
                                          H02Position(Hex("24 00000000 0001cc 00 2866 0f21 24")),
                                          H02Position(std::string(17, '#')),
                                          H02Position(Hex("01 cc00 2866 0f21 2a"), kImei + "0")};

TEST_CASE("h02: text is framed, and HTBT is the heartbeat") {
  const TrackerPreset h02("h02");
  const std::string lookalike = kAddress + "HTBTX#";
  const std::string reply = kAddress + "V4,S1,$5*2#";
  CHECK(h02.Served(kText + "\r\n" + kBeat + lookalike + reply + "*TH,4100000017,HTBT#") ==
        Transcript{"message:" + kText, kAnswered, "message:" + lookalike, "message:" + reply,
                   "ping:*TH,4100000017,HTBT#"});
  const std::string command = kAddress + "S20,130509,1,1#$1";
  CHECK(h02.Relayed(Side::kUpstream, kAddress + "HTBT#" + command) ==
        Transcript{"pong", "data:" + command});
  CHECK(h02.PassesWhole(Side::kUpstream, "RESET*"));
}

TEST_CASE("h02: a position of any size ends with its read, or where the next frame starts") {
  const TrackerPreset h02("h02");
  for (const std::string& position : kPositions) {
    CAPTURE(position.size());
    CHECK(h02.PassesWhole(Side::kClient, position));
    const std::string message = "message:" + position;
    CHECK(Conversation(h02.server)
              .Read(Side::kClient, Joined({position, position, kBeat, position})) ==
          Transcript{message, message, kAnswered, message});
  }
  const std::string distance = "X" + kPositions[0].substr(1);
  CHECK(Conversation(h02.server).Read(Side::kClient, distance + kPositions[1]) ==
        AsMessages({distance, kPositions[1]}));
}

TEST_CASE("h02: a position that is cut anywhere loses no byte, and the next heartbeat is seen") {
  const TrackerPreset h02("h02");
  for (const std::string& position : kPositions) {
    for (size_t cut = 1; cut < position.size(); ++cut) {
      Conversation talk(h02.relay);
      talk.restores_each_read = true;
      const auto split = [next = cut]() mutable { return std::exchange(next, InOneRead()); };
      REQUIRE(talk.Read(Side::kClient, position + kBeat, split) ==
              Transcript{"data:" + position, kAnswered});
    }
  }
}

TEST_CASE("h02: a frame that was cut short ends where the next one starts") {
  const TrackerPreset h02("h02");
  for (const std::string& frame : {kText, kBeat, kPositions[0]}) {
    for (size_t size = 1; size < frame.size() - 1; ++size) {
      for (const std::string& next : {kText, kPositions[3]}) {
        const std::string damaged = frame.substr(0, size) + next;
        REQUIRE(Conversation(h02.relay).Read(Side::kClient, damaged + kBeat) ==
                Transcript{"data:" + damaged, kAnswered});
      }
    }
  }
  Conversation talk(h02.server);
  CHECK(talk.Read(Side::kClient, kText.substr(0, 30)).empty());
  CHECK(talk.Read(Side::kClient, kBeat) == Transcript{"message:" + kText.substr(0, 30), kAnswered});
}

TEST_CASE("h02: the name is in text and in positions") {
  const TrackerPreset h02("h02");
  CHECK(h02.Name(kText) == kImei);
  CHECK(h02.Name(kBeat) == kImei);
  CHECK(h02.Name("*HQ,,V1,130509#") == "absent");
  CHECK(h02.Name("*HQ,86000x,V1,130509#") == "absent");
  CHECK(h02.Name(kPositions[3]) == "4100000017");
  CHECK(h02.Name(kPositions[5]) == kImei);
  CHECK(h02.Name("X" + kPositions[0].substr(1)) == "absent");
  CHECK(h02.Name("$" + std::string(31, '\x99')) == "absent");
}

TEST_CASE("h02: the server answers what a device repeats otherwise") {
  const TrackerPreset h02("h02");
  CHECK(h02.Acknowledgement(kAddress + "V0#") == kAddress + "V0#");
  const std::string answer = h02.Acknowledgement(kText);
  CHECK(answer.starts_with(kAddress + "V4,V1,2"));
  CHECK(answer.size() == kAddress.size() + 21);
  CHECK(h02.Acknowledgement(kAddress + "V4,S20,DONE#").empty());
  CHECK(h02.Acknowledgement(kPositions[4]).empty());
}

}  // namespace
}  // namespace idlegate::testing::h02_test

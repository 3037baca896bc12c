#include "tests/protocol/tracker_checks.h"

namespace idlegate::testing::jt808_test {
namespace {

const std::string kBeat = Jt808Frame(0x0002, 2);
const std::string kAnswered = "ping:" + Jt808Response(1, 2, 0x0002);
const std::string kPosition = Jt808Frame(0x0200, 3, std::string(28, '\x11'));
const std::string kLongPhone = "00000000013800000001";

TEST_CASE("jt808: a heartbeat is answered with the gateway's own serial") {
  const TrackerPreset jt808("jt808");
  CHECK(jt808.Served(Hex("7e000200000138000000010002387e")) ==
        Transcript{"ping:" + Hex("7e8001000501380000000100010002000200bd7e")});
  CHECK(jt808.Relayed(Side::kClient, kBeat + kPosition + Jt808Frame(0x0002, 9, "\x50")) ==
        Transcript{kAnswered, "data:" + kPosition, "ping:" + Jt808Response(2, 9, 0x0002)});
  CHECK(jt808.Served(Jt808Frame(0x0002, 7, "", kLongPhone)) ==
        Transcript{"ping:" + Jt808Response(1, 7, 0x0002, kLongPhone)});
}

TEST_CASE("jt808: every field may be escaped, in a frame and in its answer") {
  const TrackerPreset jt808("jt808");
  const std::string phone = "7e7d017d027e";
  // These serials give each checksum every value.
  for (unsigned serial = 0x7D00; serial <= 0x7DFF; ++serial) {
    REQUIRE(Conversation(jt808.server).Read(Side::kClient, Jt808Frame(2, serial, "", phone)) ==
            Transcript{"ping:" + Jt808Response(1, serial, 2, phone)});
  }
  const std::string frame = Jt808Frame(0x7E7D, 0x7D7E, std::string(0x7E, '~'), phone);
  CHECK(jt808.Served(frame + "junk" + Jt808Frame(2, 0x7E7D, "}\1~", phone)) ==
        Transcript{"message:" + frame, "stray:junk", "ping:" + Jt808Response(1, 0x7E7D, 2, phone)});
  CHECK(jt808.Acknowledgement(frame) == Jt808Response(1, 0x7D7E, 0x7E7D, phone));
}

TEST_CASE("jt808: only the response to a heartbeat is not data") {
  const TrackerPreset jt808("jt808");
  const std::string other = Jt808Response(1, 2, 0x0200) + Jt808Frame(0x8001, 2) + kBeat;
  CHECK(jt808.Relayed(Side::kUpstream, other + Jt808Response(0x7E, 0x7D, 0x0002)) ==
        Transcript{"data:" + other, "pong"});
  CHECK(Conversation(jt808.relay).Next(Side::kUpstream, Jt808Response(1, 2, 2)).crosses);
  CHECK(jt808.PassesWhole(Side::kUpstream, "reset~"));
}

TEST_CASE("jt808: damage costs at most the next frame's being seen as a heartbeat") {
  const TrackerPreset jt808("jt808");
  for (const std::string& frame : {kBeat, kPosition}) {
    for (size_t size = 2; size < frame.size() - 1; ++size) {
      const std::string damaged = frame.substr(0, size) + kPosition;
      REQUIRE(jt808.Relayed(Side::kClient, damaged + kBeat) ==
              Transcript{"data:" + damaged, kAnswered});
      REQUIRE(jt808.PassesWhole(Side::kClient, damaged));
    }
  }
  std::string wrong_sum = kBeat;
  wrong_sum[kBeat.size() - 2] ^= 1;
  for (const std::string& bytes :
       {wrong_sum, wrong_sum + "\r\n", std::string("(BASE,2)"), std::string("~"), Hex("7e7d7e")}) {
    CHECK(jt808.Relayed(Side::kClient, bytes + kBeat) == Transcript{"data:" + bytes, kAnswered});
  }
  CHECK(jt808.PassesWhole(Side::kClient, wrong_sum));
  // The stated length is 1, and the checksum agrees with that.
  CHECK(jt808.Served(Hex("7e000200010138000000010002397e")) == Transcript{kAnswered});
}

TEST_CASE("jt808: a frame that never closes is cut") {
  const std::string endless = "~" + std::string(40'000, 'a') + "~";
  const Transcript found = TrackerPreset("jt808").Served(endless + kBeat);
  CHECK(found.size() == 4);
  CHECK(found.back() == kAnswered);
}

TEST_CASE("jt808: the name is the phone number of a sound frame") {
  const TrackerPreset jt808("jt808");
  CHECK(jt808.Name(kPosition) == kPhone);
  CHECK(jt808.Name("\r\n" + Jt808Frame(0x0100, 0x7E7E, "maker", kLongPhone)) == kLongPhone);
  CHECK(jt808.Name(Jt808Frame(0x0200, 1, "", "01380000007e")) == "absent");
  CHECK(jt808.Name(Hex("7e000200000138000000020002387e")) == "absent");
  CHECK(jt808.Name(Hex("7e000240000138000000010002787e")) == "absent");
  CHECK(jt808.NameInOneRead("AT\r\n" + kBeat) == kPhone);
}

TEST_CASE("jt808: the authentication is the login, and comes whole") {
  Conversation talk(TrackerPreset("jt808").relay);
  const std::string login = Jt808Frame(0x0102, 1, "co~de");
  CHECK(talk.Next(Side::kClient, Jt808Frame(0x0100, 0) + login).role == Piece::Role::kFrame);
  CHECK(talk.Next(Side::kClient, login.substr(0, 15)).kind == Piece::Kind::kNeedMore);
  const Piece piece = talk.Next(Side::kClient, login + kPosition);
  CHECK((piece.role == Piece::Role::kLogin && piece.size == login.size()));
}

TEST_CASE("jt808: the server answers all but a terminal's own replies") {
  const TrackerPreset jt808("jt808");
  CHECK(jt808.Acknowledgement(Jt808Frame(0x0100, 5, "maker")) ==
        Jt808Frame(0x8100, 1, Hex("0005 00") + kPhone));
  CHECK(jt808.Acknowledgement(Jt808Frame(0x0102, 6, "code")) == Jt808Response(1, 6, 0x0102));
  CHECK(jt808.Acknowledgement(kPosition) == Jt808Response(1, 3, 0x0200));
  CHECK(jt808.Acknowledgement(Jt808Frame(0x0001, 7, Hex("0001 8103 00"))).empty());
  CHECK(jt808.Acknowledgement("~abc~").empty());
  CHECK(Conversation(jt808.relay).Message(kBeat) == kBeat);
  CHECK(Conversation(jt808.relay).Message(kBeat.substr(0, 9)) == "refused");
}

}  // namespace
}  // namespace idlegate::testing::jt808_test

#include "tests/protocol/tracker_checks.h"

namespace idlegate::testing::gt06_test {
namespace {

const std::string kReadings = Hex("4604030002");
const std::string kBeat = Gt06Frame(0x13, 2, kReadings);
const std::string kAnswered = "ping:" + Gt06Frame(0x13, 2);
const std::string kLogin = Gt06Frame(0x01, 1, Hex("0" + kImei));
const std::string kBareLogin = Hex("7878 0d 01 0" + kImei + "42 0d0a");
// Its date is the 13th, at ten o'clock.
const std::string kPlace = Hex("1b010d0a0509 c8 02657a10 0c3e9b20 00 1400 01cc00 2866 001f21");
const std::string kPosition = Gt06Frame(0x12, 3, kPlace);

TEST_CASE("gt06: a heartbeat is answered with its type and serial") {
  const TrackerPreset gt06("gt06");
  CHECK(gt06.Served(Hex("78780a1346040300020002807e0d0a")) ==
        Transcript{"ping:" + Hex("787805130002db6a0d0a")});
  CHECK(gt06.Served(Gt06Frame(0x23, 0x7878, Hex("c0 0190 04 0002"))) ==
        Transcript{"ping:" + Gt06Frame(0x23, 0x7878)});
  const std::string other = Gt06Frame(0x01, 1) + Gt06Frame(0x80, 1, "RELAY,1#");
  CHECK(gt06.Relayed(Side::kUpstream, other + Gt06Frame(0x13, 0x0D0A) + Gt06Frame(0x23, 1)) ==
        Transcript{"data:" + other, "pong", "pong"});
}

TEST_CASE("gt06: a CRLF in any field does not end a sound frame") {
  const TrackerPreset gt06("gt06");
  const std::string photo = Gt06Frame(0x8D, 0x0D0A, std::string(260, 'x') + "\r\nx\r\ny" + kPlace);
  CHECK(gt06.Served(kPosition + photo + Gt06Frame(0x13, 0x0D0A, kReadings)) ==
        Transcript{"message:" + kPosition, "message:" + photo, "ping:" + Gt06Frame(0x13, 0x0D0A)});
  // These put one in the CRC, and across the serial and the CRC.
  size_t found = 0;
  for (unsigned serial = 0; serial <= 0xFFFF; ++serial) {
    const unsigned crc = ~ReflectedCrc(0x8408, 0xFFFF, "\6\x12\1" + InBytes(2, serial)) & 0xFFFF;
    if (crc != 0x0D0A && (serial % 256 != 0x0D || crc / 256 != 0x0A)) continue;
    const std::string frame = Gt06Frame(0x12, serial, "\1");
    CHECK(gt06.Served(frame + kBeat) == Transcript{"message:" + frame, kAnswered});
    ++found;
  }
  CHECK(found >= 2);
}

TEST_CASE("gt06: a frame with a wrong length ends at its CRLF") {
  const TrackerPreset gt06("gt06");
  const std::string body(20, '\x11');
  for (const int error : {-25, -9, -2, -1, 1, 2, 3, 4, 5, 200}) {
    CAPTURE(error);
    const std::string frame = Gt06Frame(0x12, 3, body, error);
    CHECK(gt06.Served(frame) == AsMessages({frame}));
    // With no right CRC, it may take the next frame to show that this one has ended.
    const std::string bare = frame.substr(0, frame.size() - 4) + "??\r\n";
    CHECK(gt06.Served(Joined({bare, kBeat, bare, kPosition})) ==
          Transcript{"message:" + bare, kAnswered, "message:" + bare, "message:" + kPosition});
    CHECK(gt06.PassesWhole(Side::kClient, bare) == (error <= 3));
  }
  for (const int error : {-2, 1, 4, 90}) {
    CHECK(gt06.Served(Gt06Frame(0x13, 2, kReadings, error)) == Transcript{kAnswered});
  }
}

TEST_CASE("gt06: a heartbeat with no right CRC is relayed at once, and is not data") {
  Conversation talk(TrackerPreset("gt06").relay);
  for (const char* hex : {"7878 07 13 55230803 0d0a", "7878 0a 13 4604030002 0002 0000 0d0a"}) {
    const Piece piece = talk.Next(Side::kClient, Hex(hex));
    CHECK((piece.role == Piece::Role::kFiller && piece.size == Hex(hex).size()));
  }
  CHECK(talk.Next(Side::kClient, Hex("7878 20 13 55230803 0d0a")).size == 10);
}

TEST_CASE("gt06: the framer recovers from cut frames and stray bytes") {
  const TrackerPreset gt06("gt06");
  for (const std::string& frame : {kBeat, kLogin, Gt06Frame(0x94, 1, std::string(300, 'a'))}) {
    for (size_t size = 1; size < std::min<size_t>(frame.size(), 18); ++size) {
      const std::string damaged = frame.substr(0, size) + kPosition;
      REQUIRE(gt06.Relayed(Side::kClient, damaged + kBeat) ==
              Transcript{"data:" + damaged, kAnswered});
    }
  }
  CHECK(gt06.Served("x-y-z" + kBeat) == Transcript{"stray:x-y-z", kAnswered});
  CHECK(gt06.Served("xx\1" + std::string(2000, 'a') + kBeat).back() == kAnswered);
  for (const char* text : {"relay", "RESET#", "proxx"}) {
    CHECK(gt06.PassesWhole(Side::kUpstream, text));
  }
}

TEST_CASE("gt06: the name is the IMEI of a sound login") {
  const TrackerPreset gt06("gt06");
  CHECK(gt06.Name(kLogin) == kImei);
  CHECK(gt06.Name(Gt06Frame(0x01, 0x0D0A, Hex("0" + kImei + "2201 3201"))) == kImei);
  CHECK(gt06.Name(kBareLogin) == kImei);
  CHECK(gt06.Name(std::string(kLogin).replace(5, 1, "\x61")) == "absent");
  CHECK(gt06.Name(Gt06Frame(0x01, 1, Hex("08600000000a0017"))) == "absent");
  CHECK(gt06.Name(Gt06Frame(0x01, 1, Hex("0860000000"))) == "absent");
  CHECK(gt06.Name(Gt06Frame(0x12, 1, Hex("0" + kImei))) == "absent");
  for (const std::string& login : {kLogin, kBareLogin}) {
    const Piece piece = Conversation(gt06.relay).Next(Side::kClient, login + kPosition);
    CHECK((piece.role == Piece::Role::kLogin && piece.size == login.size()));
  }
}

TEST_CASE("gt06: the server answers logins and alarms") {
  const TrackerPreset gt06("gt06");
  CHECK(gt06.Acknowledgement(kLogin) == Gt06Frame(0x01, 1));
  CHECK(gt06.Acknowledgement(kBareLogin) == Hex("7878 01 01 0d0a"));
  CHECK(gt06.Acknowledgement(Gt06Frame(0x16, 9, kPlace)) == Gt06Frame(0x16, 9));
  CHECK(gt06.Acknowledgement(kPosition).empty());
  CHECK(gt06.Acknowledgement("\r\n").empty());
}

}  // namespace
}  // namespace idlegate::testing::gt06_test

#include "tests/protocol/tracker_checks.h"

namespace idlegate::testing::teltonika_test {
namespace {

const std::string kGreeting = TeltonikaGreeting();
// Its records hold what would be a heartbeat, a greeting and a header outside a packet.
const std::string kRecords =
    TeltonikaPacket(8, 2, "\xFF\xFF" + kGreeting + Hex("00000000 00000005 08"));
const std::string kCommand = TeltonikaCommand("getinfo");
const std::string kZero = InBytes(4, 0);

// The offsets in the server's `stream`, read byte by byte, at which a message could be sent.
std::vector<size_t> Boundaries(Conversation& talk, std::string_view stream) {
  std::vector<size_t> found;
  size_t start = 0;
  for (size_t end = 1; end <= stream.size(); ++end) {
    const Piece piece = talk.Next(Side::kUpstream, std::string(stream.substr(start, end - start)));
    start += piece.size;
    if (piece.size != 0 && piece.boundary == Boundary::kMessage) found.push_back(start);
    talk.state = talk.protocol->Restore(talk.protocol->Save(talk.state)).value();
  }
  return found;
}

TEST_CASE("teltonika: FF is a heartbeat only between packets") {
  const TrackerPreset teltonika("teltonika");
  CHECK(teltonika.Served(kGreeting + "\xFF" + kRecords + "\xFF\xFF" + kCommand) ==
        Transcript{"message:" + kGreeting, "ping:", "message:" + kRecords,
                   "ping:", "ping:", "message:" + kCommand});
  CHECK(teltonika.Relayed(Side::kUpstream, "\xFF") == Transcript{"data:\xFF"});
}

TEST_CASE("teltonika: after damage no FF is removed until a sound packet has come") {
  const TrackerPreset teltonika("teltonika");
  const std::string plain = TeltonikaPacket(0x8E, 1, std::string(40, '\xFF'));
  std::vector<std::string> damaged{"AT", Hex("00000000 7fffffff 08"), Hex("00000000 00000010 55")};
  for (size_t size = 9; size < plain.size(); ++size) damaged.push_back(plain.substr(0, size));
  for (const int error : {-20, -1, 1, 20}) {
    damaged.push_back(std::string(plain).replace(4, 4, InBytes(4, 43 + error)));
  }
  for (const std::string& start : damaged) {
    const std::string bytes = Joined({start, plain, "\xFF", plain});
    const Transcript found = teltonika.Relayed(Side::kClient, bytes + "\xFF");
    if (found.size() == 4) {
      // The first packet after the damage was already found.
      REQUIRE(found ==
              Transcript{Joined({"data:", start, plain}), "ping:", "data:" + plain, "ping:"});
    } else {
      REQUIRE(found == Transcript{"data:" + bytes, "ping:"});
    }
  }
}

TEST_CASE("teltonika: a count of zero passes at once, and a preamble is no place for a message") {
  using Offsets = std::vector<size_t>;
  Conversation talk(TrackerPreset("teltonika").relay);
  talk.Read(Side::kClient, kGreeting);
  CHECK(Boundaries(talk, "\1" + kCommand) == Offsets{1, 1 + kCommand.size()});
  talk.Read(Side::kClient, kRecords + kRecords + kRecords);
  CHECK(Boundaries(talk, kZero + InBytes(4, 15) + kZero) == Offsets{4, 8, 12});
  CHECK(Boundaries(talk, kCommand + InBytes(4, 2)) ==
        Offsets{kCommand.size(), kCommand.size() + 4});

  // While a count is awaited, the bytes that came with the zeros decide.
  talk.Read(Side::kClient, kRecords);
  CHECK(Conversation(talk).Next(Side::kUpstream, kCommand).boundary == Boundary::kMidFrame);
  const std::string mixed = kZero + kCommand + kZero + kZero + InBytes(4, 12) + kCommand + "\1";
  CHECK(Read(talk, Side::kUpstream, mixed) == Transcript{"data:" + mixed});
  CHECK(Boundaries(talk, InBytes(4, 1)) == Offsets{4});
}

TEST_CASE("teltonika: a refusal and plain text pass at once") {
  const TrackerPreset teltonika("teltonika");
  Conversation talk(teltonika.relay);
  talk.Read(Side::kClient, kGreeting);
  for (int upstreams = 0; upstreams < 2; ++upstreams) {
    CHECK(Boundaries(talk, Hex("00")) == std::vector<size_t>{1});
    talk.protocol->ForgetUpstream(talk.state);
  }
  CHECK(teltonika.PassesWhole(Side::kUpstream, "getinfo\r\n" + Hex("00")));
  CHECK(talk.Message(kCommand) == kCommand);
  CHECK(talk.Message(kCommand.substr(0, 12)) == "refused");
  CHECK(talk.Message(kZero) == "refused");
}

TEST_CASE("teltonika: the greeting is the name and the login") {
  const TrackerPreset teltonika("teltonika");
  CHECK(teltonika.Name(Hex("000f383630303030303030303030303137")) == kImei);
  CHECK(teltonika.Name("\xFF" + kGreeting + kRecords) == kImei);
  CHECK(teltonika.Name(kRecords) == "absent");
  CHECK(teltonika.NameInOneRead(TeltonikaGreeting("86000000000001x")) == "absent");
  const Piece piece = Conversation(teltonika.relay).Next(Side::kClient, kGreeting + kRecords);
  CHECK((piece.role == Piece::Role::kLogin && piece.size == kGreeting.size()));
}

TEST_CASE("teltonika: the server accepts the greeting and counts the records") {
  const TrackerPreset teltonika("teltonika");
  CHECK(teltonika.Acknowledgement(kGreeting) == "\1");
  CHECK(teltonika.Acknowledgement(kRecords) == InBytes(4, 2));
  CHECK(teltonika.Acknowledgement(TeltonikaPacket(16, 255, "r")) == InBytes(4, 255));
  CHECK(teltonika.Acknowledgement(std::string(kRecords).replace(10, 1, "?")) == kZero);
  CHECK(teltonika.Acknowledgement(kCommand).empty());
}

}  // namespace
}  // namespace idlegate::testing::teltonika_test

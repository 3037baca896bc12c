// A tracker's framer must take any stream: with no error, no byte lost, and a state that a takeover
// can carry. Once sound frames come again, it must find them.
#include "tests/fuzz/choices.h"
#include "tests/fuzz/targets.h"
#include "tests/protocol/tracker_samples.h"

namespace idlegate::fuzz {
namespace {

struct Tracker {
  Tracker(const std::string& preset, const std::string& keys, std::vector<std::string> its_frames)
      : frames(std::move(its_frames)),
        relay(testing::WithPreset(preset, keys + "upstream: a:1, identity: {trust_client: true}")),
        server(testing::WithPreset(preset, keys + "messages: discard")) {}

  // Sound frames, some of them spoilt, among bytes of the fuzzer's own.
  std::string Stream(Choices& choices) const {
    std::string stream;
    for (size_t count = choices.Below(6); count != 0; --count) {
      const std::string& frame = frames[choices.Below(frames.size())];
      stream += choices.Flag() ? choices.Spoil(frame) : frame;
    }
    return stream + choices.Rest();
  }

  std::vector<std::string> frames;  // The first is a report, and the second a heartbeat.
  testing::Conversation relay;
  testing::Conversation server;
};

// Returns the last piece. Any whole frame is also given to the code that answers it.
Piece Feed(testing::Conversation& talk, Side from, std::string_view stream, std::string& held,
           const testing::Splitter& split) {
  Piece last;
  while (!stream.empty()) {
    const std::string_view read = stream.substr(0, split());
    stream.remove_prefix(read.size());
    held += read;
    while (!held.empty()) {
      std::vector<char> input(held.begin(), held.end());
      const Piece piece = talk.protocol->Next(talk.state, from, input);
      if (piece.kind == Piece::Kind::kNeedMore) break;
      Require(piece.kind != Piece::Kind::kError, "a tracker is never closed for its bytes");
      Require(piece.size <= held.size(), "a piece is part of the input");
      Require(piece.size != 0 || last.size != 0 || last.kind == Piece::Kind::kNeedMore,
              "the framer makes progress");
      const std::string_view bytes(input.data(), piece.size);
      Require(talk.config->relayed() || piece.kind != Piece::Kind::kData || piece.payload == bytes,
              "a message has all of its bytes");
      std::string answer;
      if (from == Side::kClient) talk.protocol->Acknowledge(talk.state, bytes, answer);
      held.erase(0, piece.size);
      last = piece;
    }
    Require(held.size() <= HeartbeatConfig::kMaxFrame, "only a short frame is held back");
    const auto restored = talk.protocol->Restore(talk.protocol->Save(talk.state));
    Require(restored.has_value(), "a saved state can be restored");
    talk.state = *restored;
  }
  return last;
}

// `recovery` is how many bytes of sound frames the framer may need after any stream.
void Check(const Tracker& tracker, std::string_view input, size_t recovery, bool for_any_split) {
  Choices choices(input);
  const testing::Splitter split = choices.Split();
  const bool relayed = choices.Flag();
  const std::string stream = tracker.Stream(choices);
  std::string_view greeting = stream;
  Require(testing::Conversation(tracker.relay).Greet(greeting, split).status !=
              Opening::Status::kRefused,
          "a tracker is never refused for its bytes");

  testing::Conversation talk = relayed ? tracker.relay : tracker.server;
  PerSide<std::string> held;
  for (const Side from : kSides) {
    if (relayed || from == Side::kClient) Feed(talk, from, stream, held[from], split);
  }
  const auto read = [&](const std::string& frame) {
    return Feed(talk, Side::kClient, frame, held[Side::kClient], testing::InOneRead);
  };
  for (size_t sent = 0; sent < recovery; sent += tracker.frames[0].size()) read(tracker.frames[0]);
  Require(read(tracker.frames[1]).kind == Piece::Kind::kPing, "the framer finds its way back");

  if (!for_any_split) return;
  Require(testing::Conversation(tracker.relay).Read(Side::kClient, stream) ==
              testing::Conversation(tracker.relay).Read(Side::kClient, stream, split),
          "the result is the same for any split");
}

const std::string kFilling(200, '1');

}  // namespace

void Jt808(std::string_view input) {
  using testing::Jt808Frame;
  static const Tracker tracker(
      "jt808", "",
      {Jt808Frame(0x0200, 1, kFilling), Jt808Frame(0x0002, 0x7E7D), Jt808Frame(0x0102, 1, "code"),
       Jt808Frame(0x0100, 1, "", std::string(20, '1')), testing::Jt808Response(1, 2, 0x0002)});
  Check(tracker, input, 400, true);
}

// A cut straight after a CRLF inside a heartbeat makes data of it.
void Gt06(std::string_view input) {
  using testing::Gt06Frame;
  static const Tracker tracker(
      "gt06", "",
      {Gt06Frame(0x12, 1, kFilling), Gt06Frame(0x13, 0x0D0A, "12345"),
       Gt06Frame(0x01, 1, "12345678"), Gt06Frame(0x94, 1, kFilling + "\r\n" + kFilling),
       Gt06Frame(0x16, 1, "alarm", 3)});
  Check(tracker, input, 400, false);
}

void Teltonika(std::string_view input) {
  static const Tracker tracker(
      "teltonika", "",
      {testing::TeltonikaPacket(8, 1, std::string(1200, '1')), "\xFF", testing::TeltonikaGreeting(),
       testing::TeltonikaCommand("getinfo"), testing::InBytes(4, 0), testing::InBytes(4, 12)});
  Check(tracker, input, 20'000, true);
}

void H02(std::string_view input) {
  static const Tracker tracker("h02", "",
                               {"*HQ,17,V2,130509#", "*HQ,17,HTBT,9#", testing::H02Position("*"),
                                testing::H02Position("1234567$", testing::kImei + "0")});
  Check(tracker, input, 1, false);
}

void Dtu(std::string_view input) {
  static const Tracker tracker("dtu", "heartbeat: {ping: abab}, ", {"data", "abab", "ab"});
  Check(tracker, input, 0, false);
}

void Tk103(std::string_view input) {
  static const Tracker tracker(
      "tk103", "", {"(027000000001BR00)", "(027000000001BP00HSO)", "(027000000001BP05)", "\r\n"});
  Check(tracker, input, 1, true);
}

void Queclink(std::string_view input) {
  static const Tracker tracker(
      "queclink", "timeouts: {heartbeat: 1h}, ",
      {"+RESP:GTFRI,1," + testing::kImei + ",,0001$", "+ACK:GTHBD,1,17,,2027,0002$",
       "+SACK:GTHBD,1,0002$", "+RSP\1$\r\n"});
  Check(tracker, input, 1, true);
}

}  // namespace idlegate::fuzz

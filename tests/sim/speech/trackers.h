// The tracker presets. Each frame is whole in events, and a server's goodbye is a fixed frame.
#pragma once

#include "server/net/bytes.h"
#include "tests/protocol/tracker_samples.h"
#include "tests/sim/dialect.h"

namespace idlegate::sim::speeches {

struct Tracker : Speech {
  Tracker(const std::string& preset, size_t its_digits, std::string its_goodbye)
      : digits(its_digits), goodbye(std::move(its_goodbye)) {
    manners = {.keys = "preset: " + preset,
               .goodbye = "{hex: '",
               .acknowledges = true,
               .forwarding = Manners::Forwarding::kOptional,
               .passes_pings = true,
               .upstream_pings = false};
    for (const uint8_t byte : goodbye) {
      manners.goodbye += {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
    }
    manners.goodbye += "'}";
  }

  [[nodiscard]] std::string Name(size_t number) const override {
    const std::string end = std::to_string(number);
    return std::string(digits - end.size(), '8') + end;
  }
  Message Data(const Dialect&, Side from, size_t size, Random& random) const override {
    return Whole(Carry(from, TextAround(lure, size, random)));
  }
  [[nodiscard]] Frame Scan(std::string_view input) const final {
    const size_t size = Measure(input);
    if (size == 0 || size > input.size()) return {};
    Frame frame = input.starts_with(goodbye) ? Frame{Kind::kFarewell} : Read(input.substr(0, size));
    frame.size = size;
    return frame;
  }

  // The size of the first frame, or 0 if that is not known yet.
  [[nodiscard]] virtual size_t Measure(std::string_view input) const = 0;
  [[nodiscard]] virtual Frame Read(std::string_view frame) const = 0;

  size_t digits;
  std::string goodbye;
  std::string lure;
};

struct Jt808 : Tracker {
  // With this added, some tags need an escape.
  static constexpr int kFirstSerial = 0x7A;

  Jt808() : Tracker("jt808", 12, testing::Jt808Frame(0x8105, 0, "\3")) {
    manners.largest_body = 12'000;
    manners.login_accepted = testing::Jt808Response(0, 0, 0x0102);
    lure = "~}\2";
  }

  [[nodiscard]] Message Login(const std::string& name) const override {
    return Whole(testing::Jt808Frame(0x0102, 1, "code", name));
  }
  [[nodiscard]] std::string Carry(Side from, const std::string& body) const override {
    return testing::Jt808Frame(from == Side::kClient ? 0x0200 : 0x8300, 0x7E7D, body);
  }
  [[nodiscard]] std::string Heartbeat(Side, Kind kind, int tag) const override {
    return kind == Kind::kPing ? testing::Jt808Frame(0x0002, kFirstSerial + tag)
                               : testing::Jt808Response(1, kFirstSerial + tag, 0x0002);
  }
  [[nodiscard]] size_t Measure(std::string_view input) const override {
    return input.find('~', 1) + 1;
  }
  [[nodiscard]] Frame Read(std::string_view frame) const override {
    std::string plain(frame.substr(1, 40));
    for (size_t at = 0; (at = plain.find('}', at)) < plain.size() - 1; ++at) {
      plain.replace(at, 2, plain[at + 1] == 1 ? "}" : "~");
    }
    const auto word = [&](size_t at) { return ByteAt(plain, at) * 256 + ByteAt(plain, at + 1); };
    if (word(0) == 0x0002) return {Kind::kPing, 0, word(10) - kFirstSerial};
    if (word(0) == 0x8001 && word(14) == 0x0002) return {Kind::kPong, 0, word(12) - kFirstSerial};
    return {Kind::kData};
  }
};

struct Gt06 : Tracker {
  // With this added, one tag's serial is a CRLF.
  static constexpr int kFirstSerial = 0x0D08;

  Gt06() : Tracker("gt06", 15, testing::Gt06Frame(0x80, 0, "RESET#")) {
    manners.largest_body = 20'000;
    manners.login_accepted = testing::Gt06Frame(0x01, 0);
    lure = "\r\n";
  }

  [[nodiscard]] Message Login(const std::string& name) const override {
    return Whole(testing::Gt06Frame(0x01, 1, testing::Hex("0" + name)));
  }
  [[nodiscard]] std::string Carry(Side from, const std::string& body) const override {
    return testing::Gt06Frame(from == Side::kClient ? 0x16 : 0x80, 1, body);
  }
  [[nodiscard]] std::string Heartbeat(Side, Kind kind, int tag) const override {
    return testing::Gt06Frame(0x13, kFirstSerial + tag, kind == Kind::kPing ? "state" : "");
  }
  [[nodiscard]] size_t Measure(std::string_view input) const override {
    if (input.size() < 4) return 0;
    return input[0] == 'x' ? ByteAt(input, 2) + 5 : ReadBigEndian(input.substr(2, 2)) + 6;
  }
  [[nodiscard]] Frame Read(std::string_view frame) const override {
    if (frame[0] != 'x' || frame[3] != 0x13) return {Kind::kData};
    const auto serial = static_cast<int>(ReadBigEndian(frame.substr(frame.size() - 6, 2)));
    return {frame.size() == 10 ? Kind::kPong : Kind::kPing, 0, serial - kFirstSerial};
  }
};

struct Teltonika : Tracker {
  Teltonika() : Tracker("teltonika", 15, testing::TeltonikaCommand("cpureset")) {
    manners.largest_body = 16'000;
    manners.welcome = manners.login_accepted = "\1";
    manners.answered = manners.tagged = false;
  }

  [[nodiscard]] Message Login(const std::string& name) const override {
    return Whole(testing::TeltonikaGreeting(name));
  }
  // This awaits no count. While one is awaited, a read that ends with a preamble is taken for it.
  [[nodiscard]] std::string Carry(Side, const std::string& body) const override {
    return testing::TeltonikaCommand(body);
  }
  Message Data(const Dialect&, Side from, size_t size, Random& random) const override {
    if (from == Side::kUpstream && size < 8) return Whole(testing::InBytes(4, size + 1));
    const std::string body = TextAround("\xFF", size, random);
    return Whole(from == Side::kClient ? testing::TeltonikaPacket(8, 1, body) : Carry(from, body));
  }
  [[nodiscard]] std::string Heartbeat(Side, Kind, int) const override { return "\xFF"; }
  [[nodiscard]] size_t Measure(std::string_view input) const override {
    if (input[0] != 0) return 1;
    if (input.size() < 4) return 0;
    if (input[1] != 0) return ByteAt(input, 1) + 2;
    return input[3] != 0 ? 4 : 12 + ReadBigEndian(input.substr(4, 4));
  }
  [[nodiscard]] Frame Read(std::string_view frame) const override {
    return {frame == "\xFF" ? Kind::kPing : Kind::kData};
  }
};

struct H02 : Tracker {
  H02() : Tracker("h02", 10, "*HQ,0,R1#") {
    manners.largest_body = 2000;
    manners.tagged = false;
    manners.login_is_report = manners.may_miss_beats = true;
  }

  [[nodiscard]] Message Login(const std::string& name) const override {
    return Whole("*HQ," + name + ",V0#");
  }
  // As the server, the reads would decide where a position's event ends.
  Message Data(const Dialect& dialect, Side from, size_t size, Random& random) const override {
    if (dialect.relayed && from == Side::kClient && size < 8) {
      return Whole(testing::H02Position(random.Pick({"*", "$", "#"}), dialect.name));
    }
    return Tracker::Data(dialect, from, size, random);
  }
  [[nodiscard]] std::string Carry(Side, const std::string& body) const override {
    return "*HQ,0,V2," + body + "#";
  }
  [[nodiscard]] std::string Heartbeat(Side, Kind kind, int) const override {
    return kind == Kind::kPing ? "*HQ,0,HTBT,96#" : "*HQ,0,HTBT#";
  }
  [[nodiscard]] size_t Measure(std::string_view input) const override {
    return input[0] == '$' ? 32 : input.find('#') + 1;
  }
  [[nodiscard]] Frame Read(std::string_view frame) const override {
    if (!frame.starts_with("*HQ,0,HTBT")) return {Kind::kData};
    return {frame.ends_with("T#") ? Kind::kPong : Kind::kPing};
  }
};

struct Tk103 : Tracker {
  Tk103() : Tracker("tk103", 12, "(000000000000AT00)") { manners.tagged = false; }

  [[nodiscard]] Message Login(const std::string& name) const override {
    return Whole("(" + name + "BP05)");
  }
  [[nodiscard]] std::string Carry(Side, const std::string& body) const override {
    return "(000000000000BR00" + body + ")";
  }
  [[nodiscard]] std::string Heartbeat(Side, Kind kind, int) const override {
    return kind == Kind::kPing ? "(000000000000BP00HSO)" : "(000000000000AP01HSO)";
  }
  [[nodiscard]] size_t Measure(std::string_view input) const override {
    return input.find(')') + 1;
  }
  [[nodiscard]] Frame Read(std::string_view frame) const override {
    const std::string_view type = frame.substr(13, 4);
    return {type == "BP00" ? Kind::kPing : type == "AP01" ? Kind::kPong : Kind::kData};
  }
};

struct Queclink : Tracker {
  static constexpr int kFirstCount = 1000;

  Queclink() : Tracker("queclink", 15, "AT+GTRTO=gv300,3$") {}

  [[nodiscard]] Message Login(const std::string& name) const override {
    return Whole("+RESP:GTPNA,1A0401," + name + ",,0001$");
  }
  [[nodiscard]] std::string Carry(Side from, const std::string& body) const override {
    return (from == Side::kClient ? "+RESP:GTFRI," : "AT+GTDAT=") + body + "$";
  }
  [[nodiscard]] std::string Heartbeat(Side, Kind kind, int tag) const override {
    return (kind == Kind::kPing ? "+ACK:GTHBD,1A0401,0,,2027," : "+SACK:GTHBD,1A0401,") +
           std::to_string(kFirstCount + tag) + "$";
  }
  [[nodiscard]] size_t Measure(std::string_view input) const override {
    return input.find('$') + 1;
  }
  [[nodiscard]] Frame Read(std::string_view frame) const override {
    if (frame.substr(0, 12).find("GTHBD") == kNotFound) return {Kind::kData};
    return {frame[1] == 'A' ? Kind::kPing : Kind::kPong, 0,
            std::stoi(std::string(frame.substr(frame.size() - 5))) - kFirstCount};
  }
};

// The reads would decide its name and its events, so it has neither. Any part of a ping may pass.
struct Dtu : Speech {
  Dtu() {
    manners = {.keys = "preset: dtu",
               .heartbeat = "ping: '!!!!', ",
               .identity = "",
               .needs_upstream = true,
               .upstream_pings = false,
               .answered = false,
               .tagged = false,
               .may_miss_beats = true};
  }

  Message Data(const Dialect&, Side, size_t size, Random& random) const override {
    return Whole(Text(size, random));
  }
  [[nodiscard]] std::string Heartbeat(Side, Kind, int) const override { return "!!!!"; }
  [[nodiscard]] Frame Scan(std::string_view input) const override {
    if (input[0] == '!') return {Kind::kPing, 1};
    return {Kind::kData, std::min(input.find('!'), input.size())};
  }
};

}  // namespace idlegate::sim::speeches

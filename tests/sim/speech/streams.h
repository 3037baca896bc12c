// The general protocols over TCP, and those of brokers.
#pragma once

#include "server/net/bytes.h"
#include "tests/protocol/tracker_samples.h"
#include "tests/sim/dialect.h"

namespace idlegate::sim::speeches {

using testing::InBytes;

inline std::string Base128(size_t value) {
  std::string bytes;
  for (; value > 127; value >>= 7) bytes += static_cast<char>(value | 128);
  return bytes += static_cast<char>(value);
}

// For a frame with a length in base 128 at `at`: where its body starts, and where it ends.
inline std::pair<size_t, size_t> BodyAfterBase128(std::string_view input, size_t at) {
  size_t size = 0;
  for (int shift = 0; at < input.size(); shift += 7) {
    size |= size_t{ByteAt(input, at) & 127U} << shift;
    if (ByteAt(input, at++) < 128) return {at, at + size};
  }
  return {SIZE_MAX, SIZE_MAX};
}

struct Raw : Speech {
  Raw() { manners = {.keys = "protocol: raw", .identity = "", .framed = false}; }

  [[nodiscard]] Message Login(const std::string& name) const override {
    return Whole("ID " + name + "\n");
  }
  Message Data(const Dialect&, Side, size_t size, Random& random) const override {
    return Whole(Text(size, random));
  }
  [[nodiscard]] std::string Heartbeat(Side, Kind, int) const override { return {}; }
  [[nodiscard]] Frame Scan(std::string_view input) const override {
    return {Kind::kData, input.size()};
  }
};

struct Line : Speech {
  Line() {
    manners = {.keys = "protocol: line",
               .heartbeat = "match: prefix, ",
               .identity = "from: first_frame, prefix: 'ID ', ",
               .goodbye = "BYE {reason}",
               .gateway_pings = true};
  }

  [[nodiscard]] Message Login(const std::string& name) const override {
    const std::string body = "ID " + name;
    return {{body + "\n"}, body, body + "\n"};
  }
  Message Data(const Dialect&, Side, size_t size, Random& random) const override {
    const std::string body = Text(size, random);
    const std::string frame = body + random.Pick({"\n", "\r\n"});
    return {{frame}, body, frame};
  }
  [[nodiscard]] std::string Heartbeat(Side, Kind kind, int tag) const override {
    return (kind == Kind::kPing ? "PING" : "PONG") + (tag != 0 ? " " + std::to_string(tag) : "") +
           "\n";
  }
  [[nodiscard]] Frame Scan(std::string_view input) const override {
    const size_t end = input.find('\n');
    if (end == kNotFound) return {};
    if (input.starts_with("BYE ")) return {Kind::kFarewell, end + 1};
    if (!input.starts_with("PING") && !input.starts_with("PONG")) return {Kind::kData, end + 1};
    return {input[1] == 'I' ? Kind::kPing : Kind::kPong, end + 1,
            input[4] == ' ' ? std::stoi(std::string(input.substr(5, end - 5))) : 0};
  }
};

struct LineRules : Line {
  LineRules() {
    manners.heartbeat = R"(rules: [{match: regex, ping: 'PING (\d+)', pong: PONG $1}], )";
    manners.identity = R"(from: first_frame, regex: '^ID (n\d+)', )";
    manners.forwarding = Manners::Forwarding::kOptional;
    manners.gateway_pings = false;
    manners.passes_pings = true;
  }
};

struct Length : Speech {
  Length() {
    manners = {.keys = "protocol: length",
               .heartbeat = R"(ping: {hex: '00000002 01 ?? '}, pong: {hex: '00000002 02 ?? '}, )",
               .identity = "from: first_frame, prefix: 'ID ', ",
               .goodbye = "BYE {reason}",
               .gateway_pings = true};
  }

  [[nodiscard]] virtual std::string Header(size_t size) const { return InBytes(4, size); }
  [[nodiscard]] virtual std::pair<size_t, size_t> Body(std::string_view input) const {
    return {4, 4 + ReadBigEndian(input.substr(0, 4))};
  }

  [[nodiscard]] Message With(const std::string& body) const {
    const std::string frame = Header(body.size()) + body;
    return {{frame}, body, frame};
  }
  [[nodiscard]] Message Login(const std::string& name) const override { return With("ID " + name); }
  Message Data(const Dialect&, Side, size_t size, Random& random) const override {
    return With(Text(size, random));
  }
  [[nodiscard]] std::string Heartbeat(Side, Kind kind, int tag) const override {
    return With((kind == Kind::kPing ? "\1" : "\2") + InBytes(1, tag)).echo;
  }
  [[nodiscard]] Frame Scan(std::string_view input) const override {
    const auto [start, end] = Body(input);
    if (input.size() < end) return {};
    if (input[start] > 2) return {input[start] == 'B' ? Kind::kFarewell : Kind::kData, end};
    return {input[start] == 1 ? Kind::kPing : Kind::kPong, end, ByteAt(input, start + 1)};
  }
};

struct Varint : Length {
  Varint() {
    manners.keys += "\n  length: {size: varint, magic: {hex: cafe}}";
    manners.heartbeat = R"(ping: {hex: 'cafe 02 01 ?? '}, pong: {hex: 'cafe 02 02 ?? '}, )";
  }

  [[nodiscard]] std::string Header(size_t size) const override {
    return "\xCA\xFE" + Base128(size);
  }
  [[nodiscard]] std::pair<size_t, size_t> Body(std::string_view input) const override {
    return BodyAfterBase128(input, 2);
  }
};

struct Mqtt : Speech {
  static constexpr std::string_view kKeysInWebSocket = "protocol: mqtt-ws";
  static constexpr std::string_view kSubprotocol = "mqtt";
  static constexpr int kOpcode = 2;

  Mqtt() {
    manners = {.keys = "protocol: mqtt",
               .identity = "from: client_id, ",
               .opening_steps = 1,
               .needs_upstream = true,
               .negotiates = true,
               .broker = true,
               .upstream_pings = false,
               .tagged = false};
  }

  static std::string Packet(int first_byte, const std::string& body) {
    return InBytes(1, first_byte) + Base128(body.size()) + body;
  }

  [[nodiscard]] std::string Greeting(const Dialect& dialect, size_t) const override {
    return Packet(0x10, InBytes(2, 4) + "MQTT\5\2" + InBytes(2, dialect.keep_alive_seconds) +
                            InBytes(3, dialect.name.size()) + dialect.name);
  }
  [[nodiscard]] std::string Answer(size_t) const override { return Packet(0x20, InBytes(3, 0)); }
  [[nodiscard]] size_t OpeningSize(std::string_view input, size_t) const override {
    const size_t size = Scan(input).size;
    return size != 0 && input[0] == 0x20 && input[3] != 0 ? 0 : size;
  }
  Message Data(const Dialect&, Side, size_t size, Random& random) const override {
    return Whole(Packet(0x30, std::string{0, 1, 't', 0} + Text(size, random)));
  }
  [[nodiscard]] std::string Heartbeat(Side, Kind kind, int) const override {
    return Packet(kind == Kind::kPing ? 0xc0 : 0xd0, {});
  }
  [[nodiscard]] Frame Scan(std::string_view input) const override {
    const int type = ByteAt(input, 0) >> 4;
    return IfWithin(input, {type == 12   ? Kind::kPing
                            : type == 13 ? Kind::kPong
                            : type == 14 ? Kind::kFarewell
                                         : Kind::kData,
                            BodyAfterBase128(input, 1).second});
  }
};

struct Nats : Speech {
  Nats() {
    manners = {.keys = "preset: nats",
               .goodbye = R"("-ERR {reason}\r\n")",
               .needs_upstream = true,
               .server_first = true,
               .forwarding = Manners::Forwarding::kAlways,
               .tagged = false};
  }

  [[nodiscard]] Message Login(const std::string& name) const override {
    return Whole(R"(CONNECT {"name":")" + name + "\"}\r\n");
  }
  Message Data(const Dialect&, Side from, size_t size, Random& random) const override {
    if (size < 4) return Whole(from == Side::kClient ? "SUB t 1\r\n" : "+OK\r\n");
    const std::string payload = TextAround("\r\nPING\r\n", size, random);
    return Whole((from == Side::kClient ? "PUB t " : "MSG t 1 ") + std::to_string(payload.size()) +
                 "\r\n" + payload + "\r\n");
  }
  [[nodiscard]] std::string Heartbeat(Side, Kind kind, int) const override {
    return kind == Kind::kPing ? "PING\r\n" : "PONG\r\n";
  }
  [[nodiscard]] Frame Scan(std::string_view input) const override {
    const std::string line(input.substr(0, input.find('\n') + 1));
    if (line.empty()) return {};
    if (line.starts_with("-ERR")) return {Kind::kFarewell, line.size()};
    if (line == "PING\r\n") return {Kind::kPing, line.size()};
    if (line == "PONG\r\n") return {Kind::kPong, line.size()};
    const bool counted = line.starts_with("PUB") || line.starts_with("MSG");
    const size_t rest = counted ? std::stoul(line.substr(line.rfind(' '))) + 2 : 0;
    return IfWithin(input, {Kind::kData, line.size() + rest});
  }
};

struct Stomp : Speech {
  static constexpr std::string_view kKeysInWebSocket = "preset: stomp";
  static constexpr std::string_view kSubprotocol = "v12.stomp";
  static constexpr int kOpcode = 1;

  Stomp() {
    manners = {.keys = "preset: stomp",
               .goodbye = R"("ERROR\nmessage:{reason}\n\n\0")",
               .opening_steps = 1,
               .needs_upstream = true,
               .negotiates = true,
               .forwarding = Manners::Forwarding::kAlways,
               .answered = false,
               .tagged = false};
  }

  // The gateway allows twice the interval.
  [[nodiscard]] std::string Greeting(const Dialect& dialect, size_t) const override {
    return "CONNECT\nlogin:" + dialect.name +
           "\nheart-beat:" + std::to_string(750 * dialect.keep_alive_seconds) + ",0\n\n" + '\0';
  }
  [[nodiscard]] std::string Answer(size_t) const override {
    return std::string("CONNECTED\nheart-beat:0,1\n\n") + '\0';
  }
  [[nodiscard]] size_t OpeningSize(std::string_view input, size_t) const override {
    return input.starts_with("CONNECT") ? Scan(input).size : 0;
  }
  Message Data(const Dialect&, Side from, size_t size, Random& random) const override {
    const std::string command = from == Side::kClient ? "SEND\n" : "MESSAGE\n";
    if (random.OneIn(2)) return Whole(command + "\n" + TextAround("\n", size, random) + '\0');
    const std::string body = TextAround({"\0\n", 2}, size, random);
    return Whole(command + "content-length:" + std::to_string(body.size()) + "\n\n" + body + '\0');
  }
  [[nodiscard]] std::string Heartbeat(Side, Kind, int) const override { return "\n"; }
  [[nodiscard]] Frame Scan(std::string_view input) const override {
    if (input[0] == '\n') return {Kind::kPing, 1};
    const size_t head_end = input.find("\n\n");
    if (head_end == kNotFound) return {};
    const std::string head(input.substr(0, head_end));
    const size_t length = head.find("length:");
    const size_t counted = length == kNotFound ? 0 : std::stoul(head.substr(length + 7));
    const size_t end = input.find('\0', head_end + 2 + counted);
    if (end == kNotFound) return {};
    return {head.starts_with("ERROR") ? Kind::kFarewell : Kind::kData, end + 1};
  }
};

}  // namespace idlegate::sim::speeches

#include "tests/protocol/any_split.h"

namespace idlegate::testing {
namespace {

ListenerConfig Named(const ProtocolDescription* protocol, IdentityConfig identity) {
  identity.from = IdentitySource::kFirstFrame;
  return {.protocol = protocol, .length = {.size = 1}, .identity = identity};
}

std::string NameIn(const ListenerConfig& config, std::string_view stream) {
  const Opening opening = Greet(config, stream);
  if (opening.status == Opening::Status::kNeedMore) return "(waiting)";
  CHECK(opening.status == Opening::Status::kAccepted);
  CHECK(opening.size == 0);
  return opening.identity.value_or("(none)");
}

TEST_CASE("first frame: a prefix or a field names the client") {
  for (const ProtocolDescription* protocol : {FindProtocol("line"), FindProtocol("raw")}) {
    const ListenerConfig prefixed = Named(protocol, {.prefix = "HELLO "});
    CHECK(NameIn(prefixed, "HELLO meter-7\r\nHELLO other\n") == "meter-7");
    CHECK(NameIn(prefixed, "HELLO met") == "(waiting)");
    CHECK(NameIn(prefixed, "data\nHELLO late\n") == "(none)");
    const ListenerConfig fields = Named(protocol, {.separator = ",", .field = 1});
    CHECK(NameIn(fields, "*HQ,8652,V1\n") == "8652");
    CHECK(NameIn(fields, "*HQ,8652\n") == "8652");
    CHECK(NameIn(fields, "*HQ\n,8652,") == "(none)");
  }
  CHECK(NameIn(Named(FindProtocol("length"), {.prefix = "id="}), "\x05id=42rest") == "42");
}

TEST_CASE("first frame: raw waits for no more than the identity") {
  CHECK(NameIn(Named(FindProtocol("raw"), {.separator = ",", .field = 1}), "*HQ,8652,") == "8652");
  CHECK(NameIn(Named(FindProtocol("raw"), {.offset = 1, .size = 2}), "\nab") == "ab");
  CHECK(NameIn(Named(FindProtocol("raw"), {.offset = 1, .size = 2}), "\na") == "(waiting)");
  CHECK(NameIn(Named(FindProtocol("raw"), {.prefix = "ID"}), "X") == "(none)");
}

TEST_CASE("first frame: a fixed field counts from the frame's first byte") {
  const auto name = [](IdentityEncoding encoding, std::string_view hex) {
    return NameIn(Named(FindProtocol("length"), {.offset = 2, .size = 3, .encoding = encoding}),
                  Hex(hex));
  };
  CHECK(name(IdentityEncoding::kText, "04 01 612000") == "a");
  CHECK(name(IdentityEncoding::kHex, "04 01 00ab1f") == "00ab1f");
  CHECK(name(IdentityEncoding::kBcd, "04 01 001234") == "01234");
  CHECK(name(IdentityEncoding::kBcd, "04 01 01234f") == "01234");
  CHECK(name(IdentityEncoding::kBcd, "04 01 912345") == "912345");
  CHECK(name(IdentityEncoding::kBcd, "04 01 01a345") == "(none)");
  CHECK(name(IdentityEncoding::kHex, "02 01 00 ab1f") == "(none)");
}

TEST_CASE("first frame: heartbeats before it pass, unless they name the client") {
  ListenerConfig config = Named(FindProtocol("line"), {.separator = " ", .field = 1});
  config.heartbeat = {.ping = Text("PING"), .match = Match::kPrefix};
  Conversation talk(config);
  CHECK(Open(talk, Side::kClient, "PING\nPING\r\nHI a\n").identity == "a");
  CHECK(talk.passed == "PING\nPING\r\n");
  CHECK(NameIn(config, "PING b\n") == "b");
  config.heartbeat.forward = true;
  CHECK(NameIn(config, "PING\nHI a\n") == "(none)");
}

TEST_CASE("first frame: bytes that are not text are no name, and nothing more is waited for") {
  const ListenerConfig fixed = Named(FindProtocol("raw"), {.offset = 1, .size = 3});
  for (const char* hex : {"00 0d0a61", "00 006162", "00 617f62", "00 61c285", "00 61ff62"}) {
    CHECK(NameIn(fixed, Hex(hex)) == "(none)");
  }
  CHECK(NameIn(fixed, "*a\u00A0") == "a\u00A0");
  CHECK(NameIn(Named(FindProtocol("raw"), {.separator = ","}), "a\tb,") == "(none)");
  CHECK(NameIn(Named(FindProtocol("length"), {}), Hex("04 61 0d0a00")) == "a");
}

TEST_CASE("first frame: only 4 KiB are waited for, and a name cut short there is none") {
  const std::string filler(4096, 'x');
  for (const ProtocolDescription* protocol : {FindProtocol("line"), FindProtocol("raw")}) {
    CHECK(NameIn(Named(protocol, {.separator = ","}), "a," + filler) == "a");
    CHECK(NameIn(Named(protocol, {.prefix = "x"}), filler + "\n") == "(none)");
  }
  ListenerConfig config = Named(FindProtocol("length"), {.offset = 4, .size = 1});
  config.length = {};
  CHECK(NameIn(config, Hex("7fffffff") + filler) == "x");
}

TEST_CASE("first frame: the auth hook gets it, unless the upstream speaks first") {
  ListenerConfig config{.protocol = FindProtocol("line"), .auth = AuthConfig{}};
  CHECK(Conversation(config).protocol->traits().greets);
  CHECK(Greet(config, "LOGIN secret\r\nmore").frame == "LOGIN secret");
  config.dial = Dial::kAccept;
  CHECK_FALSE(Conversation(config).protocol->traits().greets);
}

TEST_CASE("first frame: a login too long to keep out of the events is refused") {
  const ListenerConfig config{
      .protocol = FindProtocol("line"), .messages = Messages::kEvent, .auth = AuthConfig{}};
  CHECK(Greet(config, std::string(4095, 'x') + "\n").size == 4096);
  CHECK(Greet(config, std::string(4096, 'x') + "\n").status == Opening::Status::kRefused);
}

}  // namespace
}  // namespace idlegate::testing

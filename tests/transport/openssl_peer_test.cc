// What OpenSSL can be made to send, and whether it accepts what the channel sends.
#include "tests/transport/openssl_peer.h"

#include <doctest/doctest.h>

#include <random>
#include <set>

namespace idlegate::tls_test {
namespace {

bool IsTls12(const Setup& setup) { return !setup.tls13(); }
bool IsTls13Client(const Setup& setup) { return setup.tls13() && setup.role == Role::kClient; }

std::string Noise(size_t size) {
  std::minstd_rand random(size);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

TEST_CASE("data of any size passes both ways, and OpenSSL is released") {
  for (const Setup& setup : Setups()) {
    INFO(setup.name());
    Link link(setup);
    CHECK(link.seen.cipher == setup.suite);
    CHECK(link.seen.resumed == (setup.role == Role::kResumingServer));
    CHECK(link.channel->movable());
    for (const size_t size : {1, 15, 16, 17, 16383, 16384, 16385, 40000}) {
      const std::string data = Noise(size - 1) + '\0';
      link.plain = link.peer.plain = "";
      CHECK(link.Receive(link.peer.Send(data)) == Status::kOpen);
      CHECK(link.peer.Receive(link.Send(data)) == Status::kOpen);
      CHECK(link.plain == data);
      CHECK(link.peer.plain == data);
    }
    // The sequence numbers carry into their second byte.
    for (int round = 0; round < 260; ++round) REQUIRE(link.Works());
  }
}

TEST_CASE("a channel goes on from its saved state after any split") {
  for (const Setup& setup : Setups()) {
    INFO(setup.name());
    Link link(setup);
    for (size_t piece = 1; piece < 100; ++piece) {
      std::string wire = link.peer.Send("one");
      if (setup.tls13()) SSL_key_update(link.peer.ssl(), SSL_KEY_UPDATE_REQUESTED);
      wire += link.peer.Send("two");
      wire += link.peer.Send("three");
      for (size_t at = 0; at < wire.size(); at += piece) {
        REQUIRE(link.Receive(wire.substr(at, piece)) == Status::kOpen);
        link.Move();
      }
      CHECK(link.plain == "onetwothree");
      CHECK_FALSE(link.channel->mid_record());
      REQUIRE(link.Works());
    }
  }
}

TEST_CASE("data that comes with the last flight is kept") {
  for (const Setup& setup : Setups()) {
    INFO(setup.name());
    Link link(setup, nullptr, "early");
    CHECK(link.plain == "early");
    CHECK(link.channel->movable());
    CHECK(link.Works());
  }
}

TEST_CASE("the sequence numbers are right after a HelloRetryRequest") {
  for (const Setup& setup : Setups(IsTls13Client)) {
    INFO(setup.name());
    // The channel's first key share is for another group.
    Link link(setup, [](SSL* ssl) { SSL_set1_groups_list(ssl, "P-384"); });
    CHECK(link.channel->movable());
    CHECK(link.Works());
  }
}

TEST_CASE("a KeyUpdate is answered only on request, and once for many requests") {
  for (const Setup& setup : Setups(&Setup::tls13)) {
    for (const int request : {SSL_KEY_UPDATE_NOT_REQUESTED, SSL_KEY_UPDATE_REQUESTED}) {
      INFO(setup.name(), ", request ", request);
      Link link(setup);
      for (int update = 0; update < 3; ++update) {
        REQUIRE(SSL_key_update(link.peer.ssl(), request) == 1);
        CHECK(link.Receive(link.peer.Send("x")) == Status::kOpen);
      }
      CHECK(link.plain == "xxx");
      const std::string wire = link.Send("y");
      CHECK(SplitRecords(wire).size() == (request == SSL_KEY_UPDATE_REQUESTED ? 2 : 1));
      CHECK(link.peer.Receive(wire) == Status::kOpen);
      CHECK(link.peer.plain == "y");
      CHECK(link.Works());
    }
  }
}

TEST_CASE("key updates that piled up unread are no flood") {
  Link link({kSuites[0]});
  std::string backlog;
  for (int update = 0; update < 2100; ++update) {
    SSL_key_update(link.peer.ssl(), SSL_KEY_UPDATE_NOT_REQUESTED);
    SSL_do_handshake(link.peer.ssl());
    backlog += link.peer.Send(update < 1000 ? "" : "x");
  }
  CHECK(link.Receive(backlog) == Status::kOpen);
  CHECK(link.plain == std::string(1100, 'x'));
}

TEST_CASE("a bad record inside a handshake message fails, also with a CBC suite") {
  Link link({"ECDHE-ECDSA-AES128-SHA256"});
  // The hello then takes two records.
  SSL_set_max_send_fragment(link.peer.ssl(), 512);
  SSL_set_cipher_list(link.peer.ssl(), "ALL:@SECLEVEL=0");
  std::string name(250, 'a');
  SSL_ctrl(link.peer.ssl(), SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, name.data());
  SSL_renegotiate_abbreviated(link.peer.ssl());
  SSL_do_handshake(link.peer.ssl());
  std::string hello = link.peer.Output();
  REQUIRE(SplitRecords(hello).size() == 2);
  hello.back() ^= 1;
  CHECK(link.Receive(hello + "more") == Status::kFailed);
}

TEST_CASE("a key is replaced when it has protected its share of records") {
  for (const Setup& setup : Setups(&Setup::tls13)) {
    INFO(setup.name());
    Link link(setup);
    const TlsRecords::State real = link.channel->Save().records;
    TlsChannel::State worn{real, ""};
    worn.records.write_sequence = TlsRecords::kRecordsForEachKey - 1;
    link.channel = std::make_unique<TlsChannel>(worn);
    CHECK(SplitRecords(link.Send("last")).size() == 1);
    const auto records = SplitRecords(link.Send("first"));
    REQUIRE(records.size() == 2);

    // OpenSSL's sequence number cannot be set, so it gets the same KeyUpdate under its own.
    constexpr auto kUpdate = "\x18\0\0\1\0"sv;
    TlsRecords::State reader{
        .read_sequence = TlsRecords::kRecordsForEachKey, .read = real.write, .cipher = real.cipher};
    CHECK(records[0] == Forge(reader, kHandshake, kUpdate));
    reader.read_sequence = real.write_sequence;
    CHECK(link.peer.Receive(Forge(reader, kHandshake, kUpdate) + records[1]) == Status::kOpen);
    CHECK(link.peer.plain == "first");
    CHECK(link.Works());
  }
}

TEST_CASE("a sequence number never wraps") {
  for (const Setup& setup : Setups(IsTls12)) {
    INFO(setup.name());
    TlsChannel::State state = Link(setup).channel->Save();
    state.records.read_sequence = state.records.write_sequence = UINT64_MAX;
    TlsChannel channel(state);
    std::string plain;
    std::string wire;
    CHECK_FALSE(channel.Send("x", wire));
    CHECK(channel.Receive(Forge(state.records, kData, "x"), plain, wire) == Status::kFailed);
    CHECK(plain + wire == "");
  }
}

TEST_CASE("padding is removed, and zeros in the data are not") {
  for (const Setup& setup : Setups(&Setup::tls13)) {
    INFO(setup.name());
    Link link(setup, [](SSL* ssl) { SSL_set_block_padding(ssl, 4096); });
    const std::string wire = link.peer.Send("a\0\0"sv);
    CHECK(wire.size() > 4096);
    CHECK(link.Receive(wire) == Status::kOpen);
    CHECK(link.plain == "a\0\0"sv);
  }
}

TEST_CASE("max_fragment_length limits the records in both directions") {
  for (const Setup& setup : Setups([](const Setup& it) { return it.role != Role::kClient; })) {
    for (const uint8_t code : std::array<uint8_t, 2>{1, 4}) {
      const size_t limit = size_t{256} << code;
      INFO(setup.name(), ", limit ", limit);
      Link link(setup, [&](SSL* ssl) { SSL_set_tlsext_max_fragment_length(ssl, code); });
      link.Move();
      const std::string data = Noise(3 * limit);
      const std::string wire = link.Send(data);
      CHECK(SplitRecords(wire).size() == 3);
      CHECK(link.peer.Receive(wire) == Status::kOpen);
      CHECK(link.peer.plain == data);
      CHECK(link.Receive(link.peer.Send(data)) == Status::kOpen);
      CHECK(link.Receive(Forge(link.channel->Save().records, kData, Noise(limit + 1))) ==
            Status::kFailed);
      CHECK(link.plain == data);
    }
  }
}

TEST_CASE("an upstream may send tickets at any time") {
  for (const Setup& setup : Setups(IsTls13Client)) {
    for (const size_t tickets : {0, 1, 16}) {
      INFO(setup.name(), ", tickets ", tickets);
      Link link(setup, [&](SSL* ssl) { SSL_set_num_tickets(ssl, tickets); });
      CHECK(link.channel->Save().records.read_sequence == tickets);
      REQUIRE(SSL_new_session_ticket(link.peer.ssl()) == 1);
      CHECK(link.Works());
      CHECK(link.channel->Save().records.read_sequence == tickets + 2);
    }
  }
}

TEST_CASE("close_notify ends one direction, whichever end sends it first") {
  for (const Setup& setup : Setups()) {
    INFO(setup.name());
    Link theirs(setup);
    const std::string last = theirs.peer.Send("last");
    SSL_shutdown(theirs.peer.ssl());
    CHECK(theirs.Receive(last + theirs.peer.Output() + "ignored") == Status::kClosed);
    theirs.Move();
    CHECK(theirs.Receive("ignored too") == Status::kClosed);
    CHECK(theirs.plain == "last");
    CHECK(theirs.peer.Receive(theirs.Send("reply")) == Status::kOpen);
    CHECK(theirs.peer.plain == "reply");

    Link ours(setup);
    std::string wire;
    ours.channel->Close(wire);
    ours.Move();
    ours.channel->Close(wire);
    CHECK_FALSE(ours.channel->Send("late", wire));
    CHECK(SplitRecords(wire).size() == 1);
    CHECK(ours.peer.Receive(wire) == Status::kClosed);
    CHECK(ours.Receive(ours.peer.Send("reply")) == Status::kOpen);
    CHECK(ours.plain == "reply");
  }
}

TEST_CASE("renegotiation is refused with a warning") {
  for (const Setup& setup : Setups(IsTls12)) {
    INFO(setup.name());
    Link link(setup);
    REQUIRE(SSL_renegotiate(link.peer.ssl()) == 1);
    SSL_do_handshake(link.peer.ssl());
    CHECK(link.Receive(link.peer.Output()) == Status::kOpen);
    // OpenSSL gives up, though the warning would let it carry on.
    CHECK(link.peer.Receive(link.Send("")) == Status::kFailed);
    CHECK(link.peer.last_alert == SSL_AD_NO_RENEGOTIATION);
    CHECK(link.Receive(link.peer.Output()) == Status::kFailed);
    CHECK(TlsChannel::LastError().ends_with("alert handshake failure"));
    CHECK(link.plain.empty());
  }
}

TEST_CASE("no explicit nonce repeats, not even the one that OpenSSL chose for Finished") {
  for (const Setup& setup :
       Setups([](const Setup& it) { return it.suite.find("-GCM-") != std::string::npos; })) {
    INFO(setup.name());
    Link link(setup);
    const auto nonce = [](const std::string& record) { return record.substr(5, 8); };
    const TlsRecords::State state = link.channel->Save().records;
    // The IV is the nonce of record 0, so the channel would repeat that only with number 0.
    const TlsRecords::State finished{.read = state.write, .cipher = state.cipher, .tls13 = false};
    CHECK(nonce(Forge(finished, kData, "")) == nonce(link.last_handshake_record));
    std::set nonces{nonce(link.last_handshake_record)};
    for (int record = 0; record < 300; ++record) {
      REQUIRE(nonces.insert(nonce(link.Send("x"))).second);
      link.Move();
    }
  }
}

TEST_CASE("a CBC suite stays with OpenSSL") {
  for (const Role role : {Role::kServer, Role::kResumingServer, Role::kClient}) {
    Link link({"ECDHE-ECDSA-AES128-SHA256", role}, nullptr, "early");
    CHECK_FALSE(link.channel->movable());
    const std::string wire = link.peer.Send(", split");
    for (const char& byte : wire) {
      CHECK(link.Receive({&byte, 1}) == Status::kOpen);
      CHECK(link.channel->mid_record() == (&byte != &wire.back()));
    }
    CHECK(link.plain == "early, split");
    CHECK(link.Works());
    link.channel->Close(link.reply);
    CHECK(link.peer.Receive(link.reply) == Status::kClosed);
    SSL_shutdown(link.peer.ssl());
    CHECK(link.Receive(link.peer.Output()) == Status::kClosed);
  }
}

}  // namespace
}  // namespace idlegate::tls_test

// Records that OpenSSL would not send: authentic but odd ones, and damaged ones.
#include <doctest/doctest.h>

#include <random>

#include "tests/transport/openssl_peer.h"

namespace idlegate::tls_test {
namespace {

// A peer that has the keys. Each record meets a channel that was just saved and restored.
struct Forger : Link {
  using Link::Link;

  std::string Record(char type, std::string_view content, size_t padding = 0) {
    Move();
    return Forge(channel->Save().records, type, content, padding);
  }

  bool Accepts(char type, std::string_view content, size_t padding = 0) {
    return Receive(Record(type, content, padding)) == Status::kOpen;
  }

  // The alert with which the channel fails, as OpenSSL reads it, or -1.
  int AlertFor(std::string_view wire) {
    plain.clear();
    CHECK(Receive(wire) == Status::kFailed);
    CHECK(plain.empty());
    CHECK_FALSE(channel->Send("more", reply));
    peer.Receive(reply);
    return peer.last_alert;
  }

  int AlertFor(char type, std::string_view content, size_t padding = 0) {
    return AlertFor(Record(type, content, padding));
  }
};

bool IsFull(const Setup& setup) { return setup.role != Role::kResumingServer; }
bool IsFullTls13(const Setup& setup) { return IsFull(setup) && setup.tls13(); }

constexpr auto kKeyUpdate = "\x18\0\0\1\1"sv;

TEST_CASE("only application data may be empty") {
  for (const Setup& setup : Setups(IsFull)) {
    INFO(setup.name());
    Forger forger(setup);
    CHECK(forger.Accepts(kData, ""));
    CHECK(forger.Accepts(kData, "x"));
    CHECK(forger.plain == "x");
    CHECK(forger.AlertFor(kAlert, "") == SSL_AD_UNEXPECTED_MESSAGE);
    CHECK(Forger(setup).AlertFor(kHandshake, "") == SSL_AD_UNEXPECTED_MESSAGE);
    CHECK(Forger(setup).AlertFor("\x17\3\3\0\0"sv) == SSL_AD_BAD_RECORD_MAC);
  }
}

TEST_CASE("an oversized record is refused, by its header if that shows it") {
  const std::string full(kFullRecord, 'x');
  for (const Setup& setup : Setups(IsFull)) {
    INFO(setup.name());
    Forger forger(setup);
    CHECK(forger.Accepts(kData, full));
    CHECK(forger.AlertFor(kData, full + "x") == SSL_AD_RECORD_OVERFLOW);
    CHECK(Forger(setup).AlertFor(setup.tls13() ? "\x17\3\3\x41\1" : "\x17\3\3\x48\1") ==
          SSL_AD_RECORD_OVERFLOW);
    if (!setup.tls13()) continue;
    Forger padder(setup);
    CHECK(padder.Accepts(kData, "x", kFullRecord - 1));
    CHECK(padder.AlertFor(kData, "x", kFullRecord) == SSL_AD_RECORD_OVERFLOW);
  }
}

TEST_CASE("a record of zeros, or of an unexpected type or message, is refused") {
  for (const Setup& setup : Setups(IsFull)) {
    INFO(setup.name());
    CHECK(Forger(setup).AlertFor(0, "", 20) == SSL_AD_UNEXPECTED_MESSAGE);
    CHECK(Forger(setup).AlertFor(SSL3_RT_CHANGE_CIPHER_SPEC, "\1") == SSL_AD_UNEXPECTED_MESSAGE);
    CHECK(Forger(setup).AlertFor(kHandshake, "\x14\0\0\0"sv) == SSL_AD_UNEXPECTED_MESSAGE);
    CHECK(Forger(setup).AlertFor(kAlert, "\1\0\1\0"sv) == SSL_AD_DECODE_ERROR);
    if (setup.tls13() && setup.role == Role::kClient) continue;
    CHECK(Forger(setup).AlertFor(kHandshake, "\4\0\0\1x"sv) == SSL_AD_UNEXPECTED_MESSAGE);
  }
}

TEST_CASE("a close_notify that is not encrypted closes nothing") {
  for (const Setup& setup : Setups(IsFull)) {
    INFO(setup.name());
    CHECK(Forger(setup).AlertFor("\x15\3\3\0\2\1\0"sv) ==
          (setup.tls13() ? SSL_AD_UNEXPECTED_MESSAGE : SSL_AD_BAD_RECORD_MAC));
  }
}

TEST_CASE("a flood of records with no data fails, but one now and then does not") {
  constexpr auto kUserCanceled = "\1\x5a"sv;
  for (const Setup& setup : Setups(IsFull)) {
    const std::string_view hello = setup.role == Role::kClient ? "\0\0\0\0"sv : "\1\0\0\0"sv;
    for (const auto& [type, content] : {std::pair{kData, ""sv},
                                        {kAlert, kUserCanceled},
                                        {kHandshake, setup.tls13() ? kKeyUpdate : hello}}) {
      INFO(setup.name(), ", type ", int{type});
      Forger forger(setup);
      TlsChannel::State indebted = forger.channel->Save();
      indebted.records.debt = TlsRecords::kMaxDebt - 20;
      forger.channel = std::make_unique<TlsChannel>(indebted);
      // A twin gets the same records, each in a read of its own.
      TlsChannel twin(forger.channel->Save());
      std::string flood;
      std::string unused;
      for (int count = 0; count < 40; ++count) {
        const std::string record = Forge(twin.Save().records, type, content);
        flood += record;
        twin.Receive(record, unused, unused);
      }
      CHECK(twin.Receive("", unused, unused) == Status::kOpen);
      CHECK(forger.Receive(flood) == Status::kFailed);
      CHECK(TlsChannel::LastError().starts_with("too many"));
    }
  }
}

TEST_CASE("a KeyUpdate may come in fragments, with nothing between them") {
  for (const Setup& setup : Setups(IsFullTls13)) {
    INFO(setup.name());
    Forger forger(setup);
    for (const char& byte : kKeyUpdate) CHECK(forger.Accepts(kHandshake, {&byte, 1}));
    // OpenSSL moves to the next key too, and its own KeyUpdate is dropped.
    SSL_key_update(forger.peer.ssl(), SSL_KEY_UPDATE_REQUESTED);
    SSL_do_handshake(forger.peer.ssl());
    CHECK(SplitRecords(forger.peer.Output()).size() == 1);
    CHECK(forger.Works());

    for (size_t size = 1; size < kKeyUpdate.size(); ++size) {
      Forger interrupted(setup);
      CHECK(interrupted.Accepts(kHandshake, kKeyUpdate.substr(0, size)));
      CHECK(interrupted.AlertFor(kData, "x") == SSL_AD_UNEXPECTED_MESSAGE);
    }
  }
}

TEST_CASE("a KeyUpdate must be well formed and end its record") {
  for (const Setup& setup : Setups(IsFullTls13)) {
    INFO(setup.name());
    CHECK(Forger(setup).AlertFor(kHandshake, "\x18\0\0\1\0\x18"sv) == SSL_AD_UNEXPECTED_MESSAGE);
    CHECK(Forger(setup).AlertFor(kHandshake, "\x18\0\0\1\2"sv) == SSL_AD_ILLEGAL_PARAMETER);
    CHECK(Forger(setup).AlertFor(kHandshake, "\x18\0\0\0"sv) == SSL_AD_DECODE_ERROR);
    CHECK(Forger(setup).AlertFor(kHandshake, "\x18\0\1\1\0"sv) == SSL_AD_DECODE_ERROR);
  }
}

TEST_CASE("a ticket may span records, and share one with a KeyUpdate") {
  const std::string messages =
      std::string("\4\0\1\4"sv) + std::string(260, '\x18') + std::string(kKeyUpdate);
  Forger forger({kSuites[0], Role::kClient});
  for (size_t split = 1; split < messages.size(); ++split) {
    REQUIRE(forger.Accepts(kHandshake, messages.substr(0, split)));
    REQUIRE(forger.Accepts(kHandshake, messages.substr(split)));
    CHECK(forger.channel->Save().records.read_sequence == 0);
    REQUIRE(forger.Accepts(kData, "x"));
  }
}

TEST_CASE("a flipped, dropped, repeated or reordered record fails, and yields no wrong byte") {
  enum Damage : uint8_t { kFlip, kDrop, kRepeat, kSwap, kKinds };
  for (const Setup& setup : Setups()) {
    Link link(setup);
    const TlsChannel::State start = link.channel->Save();
    const std::array<std::string, 5> texts{"a", "second", "a", "the fourth of the records", "5"};
    std::vector<std::string> sent;
    sent.reserve(texts.size());
    for (const std::string& text : texts) sent.push_back(link.peer.Send(text));
    // A flip may lengthen a record, which then fails only when that much has arrived.
    const std::string rest = link.peer.Send(std::string(2 * kFullRecord, 'x'));

    for (unsigned seed = 0; seed < 400; ++seed) {
      INFO(setup.name(), ", seed ", seed);
      std::mt19937 random(seed);
      std::vector records = sent;
      size_t intact = random() % (records.size() - 1);
      std::string& victim = records[intact];
      switch (seed % kKinds) {
        case kFlip: {
          char& byte = victim[random() % victim.size()];
          byte = static_cast<char>(byte ^ 1 << random() % 8);
          break;
        }
        case kDrop:
          victim.clear();
          break;
        case kRepeat:
          victim += sent[intact++];
          break;
        default:
          victim.swap(records[intact + 1]);
      }
      std::string wire;
      std::string expected;
      for (const std::string& record : records) wire += record;
      for (size_t i = 0; i < intact; ++i) expected += texts.at(i);

      link.channel = std::make_unique<TlsChannel>(start);
      link.plain.clear();
      const size_t split = random() % wire.size();
      link.Receive(wire.substr(0, split));
      link.Receive(wire.substr(split));
      CHECK(link.Receive(rest) == Status::kFailed);
      CHECK(link.plain == expected);
    }
  }
}

}  // namespace
}  // namespace idlegate::tls_test

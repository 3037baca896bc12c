#include "server/transport/ticket_keys.h"

#include <doctest/doctest.h>
#include <openssl/ssl.h>

#include <array>

#include "server/transport/tls_channel.h"
#include "tests/protocol/pem.h"

namespace idlegate {
namespace {

using Ticket = std::shared_ptr<SSL_SESSION>;

struct TicketFixture {
  // Shakes hands with OpenSSL's own client, and leaves its newest ticket in `ticket`.
  bool Resumes(Ticket& ticket) {
    const auto context =
        TlsContext::ForClients({.certificate = pem.path(), .key = pem.path()}, keys);
    TlsChannel server(*context);
    const std::shared_ptr<SSL_CTX> settings(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
    SSL_CTX_set_max_proto_version(settings.get(), version);
    const std::shared_ptr<SSL> client(SSL_new(settings.get()), SSL_free);
    SSL_set_bio(client.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_session(client.get(), ticket.get());
    SSL_set_connect_state(client.get());
    std::array<char, 4096> bytes{};
    for (int flight = 0; flight < 3; ++flight) {
      SSL_read(client.get(), bytes.data(), bytes.size());
      size_t size = 0;
      BIO_read_ex(SSL_get_wbio(client.get()), bytes.data(), bytes.size(), &size);
      std::string received(bytes.data(), size);
      std::string plain;
      std::string wire;
      server.Receive(received, plain, wire);
      BIO_write(SSL_get_rbio(client.get()), wire.data(), static_cast<int>(wire.size()));
    }
    REQUIRE(server.established());
    ticket.reset(SSL_SESSION_dup(SSL_get_session(client.get())), SSL_SESSION_free);
    return SSL_session_reused(client.get()) == 1;
  }

  Pem pem{"gateway", "DNS:gateway.test"};
  std::shared_ptr<TicketKeys> keys = std::make_shared<TicketKeys>();
  int version = TLS1_3_VERSION;
};

TEST_CASE_FIXTURE(TicketFixture, "a retired ticket key lasts as long as its tickets, then goes") {
  SUBCASE("TLS 1.3") {}
  SUBCASE("TLS 1.2") { version = TLS1_2_VERSION; }
  Ticket first;
  CHECK_FALSE(Resumes(first));

  const TimePoint due = keys->Save().since + TicketKeys::kRotateEvery;
  keys->Rotate(due - Duration(1));
  CHECK(keys->Save().retired.empty());
  keys->Rotate(due);
  keys = std::make_shared<TicketKeys>(keys->Save());
  keys->Rotate(due + TicketKeys::kTicketLifetime - Duration(1));
  Ticket renewed(SSL_SESSION_dup(first.get()), SSL_SESSION_free);
  CHECK(Resumes(renewed));

  keys->Rotate(due + TicketKeys::kTicketLifetime);
  CHECK_FALSE(Resumes(first));
  CHECK(Resumes(renewed));
}

TEST_CASE("ticket keys of the wrong size are refused") {
  CHECK_THROWS(TicketKeys(TicketKeys::State{"short"}));
  TicketKeys::State state = TicketKeys().Save();
  state.retired.push_back({"short"});
  CHECK_THROWS(TicketKeys(state).Rotate({}));
}

}  // namespace
}  // namespace idlegate

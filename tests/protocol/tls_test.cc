#include "server/transport/tls_channel.h"

#include <doctest/doctest.h>
#include <openssl/err.h>

#include <utility>

#include "tests/protocol/pem.h"

namespace idlegate {
namespace {

using Status = TlsChannel::Status;

// Two ends that have shaken hands, or tried to. Both have outlived their contexts.
struct Link {
  Link(const TlsConfig& server_config, const UpstreamTlsConfig& client_config,
       const std::string& host = "gateway.test")
      : server(*TlsContext::ForClients(server_config, TlsContext::NewTicketKeys())),
        client(*TlsContext::ForUpstreams(client_config), host) {
    std::string to_client;
    std::string to_server;
    std::string plain;
    for (int flight = 0; flight < 3 && error.empty(); ++flight) {
      if (client.Receive(std::exchange(to_client, {}), plain, to_server) == Status::kFailed ||
          server.Receive(std::exchange(to_server, {}), plain, to_client, &peer) ==
              Status::kFailed) {
        error = TlsChannel::LastError();
      }
    }
    CHECK(server.established() == error.empty());
    CHECK(ERR_peek_error() == 0);
  }

  TlsChannel server;
  TlsChannel client;
  TlsPeer peer;
  std::string error;
};

struct TlsFixture {
  Pem pem{"gateway", "DNS:gateway.test,IP:127.0.0.1"};
  TlsConfig server{.certificate = pem.path(), .key = pem.path()};
  UpstreamTlsConfig client{.ca = pem.path()};
  std::string plain;
  std::string wire;
  std::string reply;
};

TEST_CASE_FIXTURE(TlsFixture, "TLS: each call gives all that can be decrypted, for any split") {
  Link link(server, client);
  const std::string large(50000, 'x');
  link.client.Send(large, wire);
  CHECK(link.server.Receive(wire, plain, reply) == Status::kOpen);
  CHECK(plain == large);

  wire.clear();
  plain.clear();
  link.client.Send("PING\n", wire);
  for (const char& byte : wire) {
    CHECK(plain.empty());
    CHECK(link.server.Receive({&byte, 1}, plain, reply) == Status::kOpen);
    CHECK(link.server.mid_record() == (&byte != &wire.back()));
  }
  CHECK(plain == "PING\n");
}

TEST_CASE_FIXTURE(TlsFixture, "TLS: close_notify ends one direction only") {
  Link link(server, client);
  link.client.Send("request", wire);
  link.client.Close(wire);
  CHECK(link.server.Receive(wire, plain, reply) == Status::kClosed);
  CHECK(link.server.Send(", reply", reply));
  link.server.Close(reply);
  CHECK(link.client.Receive(reply, plain, wire) == Status::kClosed);
  CHECK(plain == "request, reply");
}

TEST_CASE_FIXTURE(TlsFixture, "TLS: a damaged record fails after what came before it") {
  Link link(server, client);
  link.client.Send("good", wire);
  link.client.Send("bad", wire);
  wire.back() ^= 1;
  CHECK(link.server.Receive(wire, plain, reply) == Status::kFailed);
  CHECK(plain == "good");
  CHECK(ERR_peek_error() == 0);
  CHECK_FALSE(link.server.Send("more", reply));
}

TEST_CASE_FIXTURE(TlsFixture, "TLS: an upstream is verified by name or address") {
  CHECK(Link(server, client, "127.0.0.1").error.empty());
  CHECK(Link(server, client, "gateway.test.").error.empty());
  CHECK(Link(server, client, "other.test").error == "hostname mismatch");
  CHECK(Link(server, client, "127.0.0.2").error == "IP address mismatch");
  client.server_name = "gateway.test";
  CHECK(Link(server, client, "127.0.0.2").error.empty());
  CHECK(Link(server, {}).error == "self-signed certificate");
  CHECK(Link(server, {.verify = false}, "other.test").error.empty());
}

TEST_CASE_FIXTURE(TlsFixture, "TLS: client_ca requires a certificate, which names the client") {
  const Pem named("meter-7", "DNS:meter.test");
  const Pem nameless(nullptr, "email:a@b.test,URI:spiffe://fleet/7");
  const auto as = [&](const Pem& own) {
    return UpstreamTlsConfig{.ca = pem.path(), .certificate = own.path(), .key = own.path()};
  };
  server.client_ca = named.path();
  CHECK(Link(server, as(named)).peer.certificate_name == "meter-7");
  CHECK_FALSE(Link(server, client).error.empty());
  CHECK_FALSE(Link(server, as(nameless)).error.empty());
  server.client_ca = nameless.path();
  CHECK(Link(server, as(nameless)).peer.certificate_name == "spiffe://fleet/7");
}

TEST_CASE_FIXTURE(TlsFixture, "TLS: a client that offers ALPN must share a name") {
  server.alpn = {"mqtt"};
  CHECK(Link(server, client).error.empty());
  client.alpn = {"h2", "mqtt"};
  CHECK(Link(server, client).error.empty());
  client.alpn = {"h2"};
  CHECK(Link(server, client).error == "no application protocol");
}

TEST_CASE_FIXTURE(TlsFixture, "TLS: a file that cannot be used is named, with the cause") {
  const Pem other("other", "DNS:other.test");
  server.key = other.path();
  CHECK_THROWS_WITH(TlsContext::ForClients(server, TlsContext::NewTicketKeys()),
                    doctest::Contains("does not match the certificate"));
  CHECK_THROWS_WITH(TlsContext::ForUpstreams({.ca = "/missing.pem"}),
                    doctest::Contains("/missing.pem: No such file or directory"));
}

}  // namespace
}  // namespace idlegate

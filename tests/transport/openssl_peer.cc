#include "tests/transport/openssl_peer.h"

#include <openssl/err.h>

#include <stdexcept>
#include <utility>

#include "server/net/bytes.h"
#include "tests/protocol/pem.h"

namespace idlegate::tls_test {
namespace {

void Require(bool done, const char* step) {
  if (!done) throw std::runtime_error(std::string("cannot ") + step);
}

struct Contexts {
  Contexts() {
    Require(SSL_CTX_use_certificate_chain_file(peers.get(), pem.path().c_str()) == 1 &&
                SSL_CTX_use_PrivateKey_file(peers.get(), pem.path().c_str(), SSL_FILETYPE_PEM) == 1,
            "load the certificate");
  }

  Pem pem{"gateway", "DNS:gateway.test"};
  std::shared_ptr<TlsContext> server = TlsContext::ForClients(
      {.certificate = pem.path(), .key = pem.path()}, TlsContext::NewTicketKeys());
  std::shared_ptr<TlsContext> client = TlsContext::ForUpstreams({.verify = false});
  std::shared_ptr<SSL_CTX> peers{SSL_CTX_new(TLS_method()), SSL_CTX_free};
};

const Contexts& Shared() {
  static const Contexts kContexts;
  return kContexts;
}

}  // namespace

std::string Setup::name() const {
  constexpr std::array kRoles{" as a server", " as a resuming server", " as a client"};
  return suite + kRoles.at(static_cast<size_t>(role));
}

std::vector<Setup> Setups(const std::function<bool(const Setup&)>& wanted) {
  std::vector<Setup> setups;
  for (const char* suite : kSuites) {
    for (const Role role : {Role::kServer, Role::kResumingServer, Role::kClient}) {
      const Setup setup{suite, role};
      if (!wanted || wanted(setup)) setups.push_back(setup);
    }
  }
  return setups;
}

OpenSslPeer::OpenSslPeer(const Setup& setup) : ssl_(SSL_new(Shared().peers.get()), SSL_free) {
  SSL_set_bio(ssl(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  SSL_set_max_proto_version(ssl(), setup.tls13() ? TLS1_3_VERSION : TLS1_2_VERSION);
  Require(
      (setup.tls13() ? SSL_set_ciphersuites : SSL_set_cipher_list)(ssl(), setup.suite.c_str()) == 1,
      "choose the suite");
  setup.role == Role::kClient ? SSL_set_accept_state(ssl()) : SSL_set_connect_state(ssl());
  SSL_set_app_data(ssl(), this);
  SSL_set_info_callback(ssl(), [](const SSL* ssl, int event, int alert) {
    if (event != SSL_CB_READ_ALERT) return;
    static_cast<OpenSslPeer*>(SSL_get_app_data(ssl))->last_alert = alert & 0xff;
  });
}

Status OpenSslPeer::Receive(std::string_view wire) {
  BIO_write(SSL_get_rbio(ssl()), wire.data(), static_cast<int>(wire.size()));
  std::array<char, kFullRecord> data;
  size_t size = 0;
  while (SSL_read_ex(ssl(), data.data(), data.size(), &size) == 1) plain.append(data.data(), size);
  const int error = SSL_get_error(ssl(), 0);
  ERR_clear_error();
  if (error == SSL_ERROR_WANT_READ) return Status::kOpen;
  return error == SSL_ERROR_ZERO_RETURN ? Status::kClosed : Status::kFailed;
}

std::string OpenSslPeer::Send(std::string_view data) {
  size_t size = 0;
  Require(data.empty() || SSL_write_ex(ssl(), data.data(), data.size(), &size) == 1,
          "send from OpenSSL");
  return Output();
}

std::string OpenSslPeer::Output() {
  std::string wire(BIO_ctrl_pending(SSL_get_wbio(ssl())), '\0');
  BIO_read(SSL_get_wbio(ssl()), wire.data(), static_cast<int>(wire.size()));
  return wire;
}

Link::Link(const Setup& setup, const std::function<void(SSL*)>& prepare,
           std::string_view first_words)
    : peer(setup),
      channel(setup.role == Role::kClient
                  ? std::make_unique<TlsChannel>(*Shared().client, "gateway.test")
                  : std::make_unique<TlsChannel>(*Shared().server)) {
  if (prepare) prepare(peer.ssl());
  if (setup.role == Role::kResumingServer) {
    const Link earlier({setup.suite}, prepare);
    // OpenSSL spoils the session of a connection that is freed while open.
    SSL_set_shutdown(earlier.peer.ssl(), SSL_SENT_SHUTDOWN);
    SSL_set_session(peer.ssl(), SSL_get_session(earlier.peer.ssl()));
  }
  for (int flight = 0; flight < 4; ++flight) {
    if (!reply.empty()) last_handshake_record = SplitRecords(reply).back();
    Require(peer.Receive(std::exchange(reply, {})) == Status::kOpen, "shake hands in OpenSSL");
    const bool ready = SSL_is_init_finished(peer.ssl()) == 1;
    Require(Receive(peer.Send(ready ? std::exchange(first_words, {}) : "")) == Status::kOpen,
            "shake hands in the channel");
  }
  Require(channel->established() && reply.empty(), "finish the handshake");
}

std::string Link::Send(std::string_view data) {
  Require(channel->Send(data, reply), "send from the channel");
  return std::exchange(reply, {});
}

void Link::Move() { channel = std::make_unique<TlsChannel>(channel->Save()); }

bool Link::Works() {
  plain.clear();
  peer.plain.clear();
  return Receive(peer.Send("ping")) == Status::kOpen &&
         peer.Receive(Send("pong")) == Status::kOpen && std::exchange(plain, {}) == "ping" &&
         std::exchange(peer.plain, {}) == "pong";
}

std::string Forge(const TlsRecords::State& reader, char type, std::string_view content,
                  size_t padding) {
  std::string sequence;
  AppendBigEndian(reader.read_sequence, 8, sequence);
  tls_crypto::Nonce nonce = reader.read.iv;
  for (size_t i = 0; i < 8; ++i) nonce.at(4 + i) ^= ByteAt(sequence, i);
  const bool nonce_is_sent =
      !reader.tls13 && reader.cipher != tls_crypto::Cipher::kChaCha20Poly1305;
  const std::string sent_nonce(nonce.end() - (nonce_is_sent ? 8 : 0), nonce.end());

  std::string inner(content);
  if (reader.tls13) inner.append(1, type).append(padding, '\0');
  std::string sealed(inner.size() + tls_crypto::kTagSize, '\0');
  std::string header{reader.tls13 ? kData : type, 3, 3};
  std::string tls12_data = sequence + header;
  AppendBigEndian(inner.size(), 2, tls12_data);
  AppendBigEndian(sent_nonce.size() + sealed.size(), 2, header);
  Require(tls_crypto::Seal(reader.cipher, reader.read.key, nonce,
                           reader.tls13 ? header : tls12_data, {inner}, sealed.data()),
          "seal a record");
  return header + sent_nonce + sealed;
}

std::vector<std::string> SplitRecords(std::string_view wire) {
  std::vector<std::string> records;
  while (!wire.empty()) {
    records.emplace_back(wire.substr(0, TlsRecords::RecordSize(wire)));
    wire.remove_prefix(records.back().size());
  }
  return records;
}

}  // namespace idlegate::tls_test

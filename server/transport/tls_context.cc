// Loads certificates and sets the options that all of a listener's TLS connections share.
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <ctime>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <system_error>

#include "server/transport/openssl_connection.h"
#include "server/transport/tls.h"

namespace idlegate {
namespace {

constexpr size_t kTicketKeysSize = 80;

// Throws with the first error in OpenSSL's queue, which is the root of the others.
void Require(bool done, std::string_view what, const std::string& file = {}) {
  if (done) return;
  const unsigned long error = ERR_peek_error();
  std::string message(what);
  if (!file.empty()) message.append(" ").append(file);
  if (ERR_SYSTEM_ERROR(error)) {
    message.append(": ").append(std::generic_category().message(ERR_GET_REASON(error)));
  } else if (const char* reason = ERR_reason_error_string(error)) {
    message.append(": ").append(reason);
  }
  ERR_clear_error();
  throw std::runtime_error(message);
}

// The place of the key's own certificate in a PEM file, counted from 1, or 0 if it is not there.
int PlaceInChain(const std::string& file, const EVP_PKEY* key) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> pem(BIO_new_file(file.c_str(), "r"), BIO_free);
  for (int place = 1; pem; ++place) {
    const std::unique_ptr<X509, decltype(&X509_free)> certificate(
        PEM_read_bio_X509(pem.get(), nullptr, nullptr, nullptr), X509_free);
    if (!certificate) break;
    if (X509_check_private_key(certificate.get(), key) == 1) return place;
  }
  return 0;
}

void LoadKeyPair(SSL_CTX* context, const std::string& certificate, const std::string& key) {
  // Without this OpenSSL would ask the terminal for the passphrase.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });
  Require(SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM) == 1,
          "cannot load an unencrypted PEM key from", key);
  // This comes first, because loading a certificate that does not match drops the key.
  const int place = PlaceInChain(certificate, SSL_CTX_get0_privatekey(context));
  ERR_clear_error();
  Require(place <= 1,
          "the chain is in the wrong order: the key's certificate must come first, and is number " +
              std::to_string(place) + " in",
          certificate);
  Require(SSL_CTX_use_certificate_chain_file(context, certificate.c_str()) == 1,
          "cannot load a PEM certificate from", certificate);
  ERR_clear_error();
  Require(place == 1, "the key " + key + " does not match the certificate", certificate);
}

void Trust(SSL_CTX* context, const std::string& file) {
  Require(SSL_CTX_load_verify_file(context, file.c_str()) == 1,
          "cannot load PEM CA certificates from", file);
  // A file with nothing but revocation lists loads too, and would verify nobody.
  auto* certificates = X509_STORE_get1_all_certs(SSL_CTX_get_cert_store(context));
  const int count = sk_X509_num(certificates);
  sk_X509_pop_free(certificates, X509_free);
  Require(count > 0, "there is no CA certificate in", file);
  // What the user names is trusted, also if it is an intermediate.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
}

const unsigned char* Bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::string AlpnList(const std::vector<std::string>& names) {
  std::string list;
  for (const std::string& name : names) {
    Require(!name.empty() && name.size() <= UINT8_MAX, "an ALPN name has 1 to 255 bytes");
    list.append(1, static_cast<char>(name.size())).append(name);
  }
  return list;
}

// The list belongs to OpenSSL's context, which handshakes keep alive past a reload.
void ServeAlpn(SSL_CTX* context, const std::vector<std::string>& names) {
  static const int kOwnedList = SSL_CTX_get_ex_new_index(
      0, nullptr, nullptr, nullptr, [](void*, void* list, CRYPTO_EX_DATA*, int, long, void*) {
        delete static_cast<std::string*>(list);
      });
  auto* list = new std::string(AlpnList(names));
  SSL_CTX_set_ex_data(context, kOwnedList, list);
  SSL_CTX_set_alpn_select_cb(
      context,
      [](SSL*, const unsigned char** chosen, unsigned char* chosen_size,
         const unsigned char* offered, unsigned offered_size, void* argument) {
        const auto& ours = *static_cast<const std::string*>(argument);
        const int outcome =
            SSL_select_next_proto(const_cast<unsigned char**>(chosen), chosen_size, Bytes(ours),
                                  static_cast<unsigned>(ours.size()), offered, offered_size);
        return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
      },
      list);
}

// A resumed session skips verification, so a ticket is good only under the CA that checked it.
void BindSessionsTo(SSL_CTX* context, const std::string& client_ca) {
  std::ifstream file(client_ca);
  const std::string authorities(std::istreambuf_iterator<char>(file), {});
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(Bytes(authorities), authorities.size(), digest.data());
  SSL_CTX_set_session_id_context(context, digest.data(), digest.size());
}

// Writes into a ticket when the first certificate of the client's chain expires. The ticket that
// follows a resumption inherits that.
int StampExpiry(SSL* ssl, void*) {
  if (SSL_session_reused(ssl) == 1) return 1;
  const auto* chain = SSL_get0_verified_chain(ssl);
  int64_t expiry = sk_X509_num(chain) > 0 ? INT64_MAX : 0;
  for (int index = 0; index < sk_X509_num(chain); ++index) {
    std::tm end{};
    if (ASN1_TIME_to_tm(X509_get0_notAfter(sk_X509_value(chain, index)), &end) != 1) return 0;
    expiry = std::min<int64_t>(expiry, timegm(&end));
  }
  return SSL_SESSION_set1_ticket_appdata(SSL_get_session(ssl), &expiry, sizeof expiry);
}

// A ticket that is ignored leads to a full handshake, where the client may show a newer
// certificate.
SSL_TICKET_RETURN CheckExpiry(SSL*, SSL_SESSION* session, const unsigned char*, size_t,
                              SSL_TICKET_STATUS status, void*) {
  if (status != SSL_TICKET_SUCCESS && status != SSL_TICKET_SUCCESS_RENEW) {
    return SSL_TICKET_RETURN_IGNORE_RENEW;
  }
  void* stamp = nullptr;
  size_t size = 0;
  int64_t expiry = 0;
  SSL_SESSION_get0_ticket_appdata(session, &stamp, &size);
  if (size == sizeof expiry) std::memcpy(&expiry, stamp, size);
  if (std::time(nullptr) >= expiry) return SSL_TICKET_RETURN_IGNORE_RENEW;
  return status == SSL_TICKET_SUCCESS ? SSL_TICKET_RETURN_USE : SSL_TICKET_RETURN_USE_RENEW;
}

}  // namespace

TlsContext::TlsContext(bool server)
    : context_(SSL_CTX_new(server ? TLS_server_method() : TLS_client_method())) {
  Require(context_ != nullptr, "cannot set up TLS");
  SSL_CTX_set_min_proto_version(context_, TLS1_2_VERSION);
  SSL_CTX_set_options(context_, SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(context_, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
  SSL_CTX_set_session_cache_mode(context_, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_keylog_callback(context_, OpenSslConnection::KeepTrafficSecret);
}

TlsContext::~TlsContext() { SSL_CTX_free(context_); }

std::shared_ptr<TlsContext> TlsContext::ForClients(const TlsConfig& config,
                                                   std::string_view ticket_keys) {
  ERR_clear_error();
  std::shared_ptr<TlsContext> tls(new TlsContext(true));
  SSL_CTX* context = tls->context_;
  LoadKeyPair(context, config.certificate, config.key);
  if (!config.client_ca.empty()) {
    Trust(context, config.client_ca);
    SSL_CTX_set_client_CA_list(context, SSL_load_client_CA_file(config.client_ca.c_str()));
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
    BindSessionsTo(context, config.client_ca);
    SSL_CTX_set_session_ticket_cb(context, StampExpiry, CheckExpiry, nullptr);
  }
  if (!config.alpn.empty()) ServeAlpn(context, config.alpn);
  std::string keys(ticket_keys);
  Require(SSL_CTX_set_tlsext_ticket_keys(context, keys.data(), static_cast<long>(keys.size())) == 1,
          "cannot use the session ticket keys");
  SSL_CTX_set_num_tickets(context, 1);
  return tls;
}

std::shared_ptr<TlsContext> TlsContext::ForUpstreams(const UpstreamTlsConfig& config) {
  ERR_clear_error();
  std::shared_ptr<TlsContext> tls(new TlsContext(false));
  SSL_CTX* context = tls->context_;
  tls->server_name_ = config.server_name;
  if (!config.certificate.empty()) LoadKeyPair(context, config.certificate, config.key);
  if (config.verify) {
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
    if (config.ca.empty()) {
      Require(SSL_CTX_set_default_verify_paths(context) == 1, "cannot load the system's CAs");
    } else {
      Trust(context, config.ca);
    }
  }
  const std::string list = AlpnList(config.alpn);
  SSL_CTX_set_alpn_protos(context, Bytes(list), static_cast<unsigned>(list.size()));
  return tls;
}

bool TlsContext::ShareCredentialsWith(SSL_CTX* other) const {
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(other), X509_V_FLAG_PARTIAL_CHAIN);
  if (SSL_CTX_set1_verify_cert_store(other, SSL_CTX_get_cert_store(context_)) != 1) return false;
  X509* certificate = SSL_CTX_get0_certificate(context_);
  if (certificate == nullptr) return true;
  STACK_OF(X509)* chain = nullptr;
  SSL_CTX_get0_chain_certs(context_, static_cast<void*>(&chain));
  return SSL_CTX_use_cert_and_key(other, certificate, SSL_CTX_get0_privatekey(context_), chain,
                                  1) == 1;
}

std::string TlsContext::NewTicketKeys() {
  std::array<unsigned char, kTicketKeysSize> keys{};
  Require(RAND_priv_bytes(keys.data(), keys.size()) == 1, "cannot make session ticket keys");
  return {keys.begin(), keys.end()};
}

}  // namespace idlegate

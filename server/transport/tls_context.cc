// Sets the options that all of a listener's TLS connections share.
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "server/transport/certificate_choice.h"
#include "server/transport/client_verification.h"
#include "server/transport/openssl_connection.h"
#include "server/transport/ticket_keys.h"
#include "server/transport/tls.h"

namespace idlegate {
namespace {

using openssl::Require;

std::string AlpnList(const std::vector<std::string>& names) {
  std::string list;
  for (const std::string& name : names) {
    Require(!name.empty() && name.size() <= UINT8_MAX, "an ALPN name has 1 to 255 bytes");
    list.append(1, static_cast<char>(name.size())).append(name);
  }
  return list;
}

void ServeAlpn(SSL_CTX* context, const TlsConfig& config) {
  struct Served {
    std::string list;
    int without_match = SSL_TLSEXT_ERR_ALERT_FATAL;
  };
  openssl::Attached<Served>::Set(
      context, {AlpnList(config.alpn),
                config.alpn_is_derived ? SSL_TLSEXT_ERR_NOACK : SSL_TLSEXT_ERR_ALERT_FATAL});
  SSL_CTX_set_alpn_select_cb(
      context,
      [](SSL* ssl, const unsigned char** chosen, unsigned char* chosen_size,
         const unsigned char* offered, unsigned offered_size, void*) {
        const auto& [ours, without_match] = openssl::Attached<Served>::Of(ssl);
        const int outcome = SSL_select_next_proto(
            const_cast<unsigned char**>(chosen), chosen_size, openssl::Bytes(ours),
            static_cast<unsigned>(ours.size()), offered, offered_size);
        return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : without_match;
      },
      nullptr);
}

// OpenSSL has one list for TLS 1.3, whose names start with TLS_, and one for earlier versions.
void AllowCiphers(SSL_CTX* context, const std::vector<std::string>& entries) {
  std::string modern;
  std::string earlier;
  for (const std::string& entry : entries) {
    std::istringstream names(entry);
    for (std::string name; std::getline(names, name, ':');) {
      std::string& list = name.starts_with("TLS_") ? modern : earlier;
      list.append(list.empty() ? "" : ":").append(name);
    }
  }
  Require(modern.empty() || SSL_CTX_set_ciphersuites(context, modern.c_str()) == 1,
          "cannot use the ciphers " + modern);
  Require(earlier.empty() || SSL_CTX_set_cipher_list(context, earlier.c_str()) == 1,
          "cannot use the ciphers " + earlier);
}

void AllowVersionsFrom(SSL_CTX* context, TlsVersion lowest) {
  constexpr std::array kNumbers{TLS1_VERSION, TLS1_1_VERSION, TLS1_2_VERSION, TLS1_3_VERSION};
  SSL_CTX_set_min_proto_version(context, kNumbers.at(static_cast<size_t>(lowest)));
  if (lowest >= TlsVersion::k12) return;
  // These versions sign with SHA-1, which only level 0 allows. Clients' chains keep their level.
  X509_VERIFY_PARAM_set_auth_level(SSL_CTX_get0_param(context),
                                   SSL_CTX_get_security_level(context));
  SSL_CTX_set_security_level(context, 0);
}

// A ticket resumes only in a context with the same `terms`.
void BindTicketsTo(SSL_CTX* context, std::string_view terms) {
  if (terms.empty()) return;
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(openssl::Bytes(terms), terms.size(), digest.data());
  SSL_CTX_set_session_id_context(context, digest.data(), digest.size());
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

// The stamps come before the reading, so that a change during it is seen later.
void TlsContext::SetOrigin(std::vector<std::string> files, Loader load) {
  std::erase(files, "");
  origin_ = {files, StampFiles(files), std::move(load)};
}

std::shared_ptr<TlsContext> TlsContext::ForClients(
    const TlsConfig& config, const std::shared_ptr<const TicketKeys>& ticket_keys) {
  ERR_clear_error();
  std::shared_ptr<TlsContext> tls(new TlsContext(true));
  SSL_CTX* context = tls->context_;
  std::vector<KeyPairFiles> listed = config.certificates;
  if (listed.empty()) listed.push_back({config.certificate, config.key});
  std::vector files{config.client_ca, config.crl};
  for (const auto& [certificate, key] : listed) files.insert(files.end(), {certificate, key});
  tls->SetOrigin(files, [=] { return ForClients(config, ticket_keys); });

  // These set the security level, by which certificates are judged.
  AllowCiphers(context, config.ciphers);
  AllowVersionsFrom(context, config.min_version);
  std::vector<openssl::KeyPair> pairs;
  for (const KeyPairFiles& pair : listed) {
    const FileExpiry& expiry = pairs.emplace_back(pair).expiry;
    if (std::ranges::count(tls->expiries_, expiry) == 0) tls->expiries_.push_back(expiry);
  }
  openssl::PresentByName(context, std::move(pairs));
  if (!config.alpn.empty()) ServeAlpn(context, config);

  std::string terms;
  if (!config.client_ca.empty()) terms = openssl::VerifyClients(context, config, tls->expiries_);
  // TLS 1.2 resumes with the ticket's cipher, whether or not that is still allowed.
  for (const std::string& cipher : config.ciphers) terms.append(":").append(cipher);
  BindTicketsTo(context, terms);
  TicketKeys::ProtectTicketsOf(context, ticket_keys);
  return tls;
}

std::shared_ptr<TlsContext> TlsContext::ForUpstreams(const UpstreamTlsConfig& config) {
  ERR_clear_error();
  std::shared_ptr<TlsContext> tls(new TlsContext(false));
  SSL_CTX* context = tls->context_;
  tls->SetOrigin({config.verify ? AuthoritiesFile(config.ca) : "", config.certificate, config.key},
                 [=] { return ForUpstreams(config); });
  tls->server_name_ = config.server_name;
  if (!config.certificate.empty()) {
    const openssl::KeyPair pair({config.certificate, config.key});
    pair.PresentIn(context);
    tls->expiries_.push_back(pair.expiry);
  }
  if (config.verify) {
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
    if (config.ca.empty()) {
      Require(SSL_CTX_set_default_verify_paths(context) == 1, "cannot load the system's CAs");
    } else {
      tls->expiries_.push_back(openssl::Trust(context, config.ca));
    }
  }
  const std::string list = AlpnList(config.alpn);
  SSL_CTX_set_alpn_protos(context, openssl::Bytes(list), static_cast<unsigned>(list.size()));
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

std::shared_ptr<TicketKeys> TlsContext::NewTicketKeys() { return std::make_shared<TicketKeys>(); }

void TlsContext::Swap(TlsContext& other) {
  other.context_ = context_.exchange(other.context_);
  std::swap(origin_, other.origin_);
  std::swap(expiries_, other.expiries_);
}

std::vector<std::string> TlsContext::ExpiryWarnings() const {
  std::vector<std::string> warnings;
  for (const FileExpiry& expiry : expiries_) {
    if (auto warning = expiry.Warning(std::time(nullptr))) warnings.push_back(std::move(*warning));
  }
  return warnings;
}

}  // namespace idlegate

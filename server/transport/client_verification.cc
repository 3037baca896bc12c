#include "server/transport/client_verification.h"

#include <algorithm>
#include <cstring>
#include <limits>

namespace idlegate::openssl {
namespace {

constexpr std::time_t kEndless = std::numeric_limits<std::time_t>::max();

struct Revocations {
  [[nodiscard]] bool Include(X509* certificate) const {
    return std::ranges::any_of(lists, [&](const Owned<X509_CRL>& list) {
      return X509_CRL_get0_by_cert(list.get(), nullptr, certificate) == 1;
    });
  }

  std::vector<Owned<X509_CRL>> lists;
  std::time_t first_expiry = kEndless;
  bool use_expired = false;
};

// OpenSSL checks the client's own certificate against its issuer's list. Its check of the whole
// chain would demand a list of every authority, and pass over one that `client_ca` names.
int JudgeCertificate(int passed, X509_STORE_CTX* check) {
  const Revocations& revocations = Attached<Revocations>::Of(
      static_cast<SSL*>(X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx())));
  if (passed == 0) {
    // A fresh list is dated in the future if its issuer's clock is ahead.
    const int error = X509_STORE_CTX_get_error(check);
    const bool excused = error == X509_V_ERR_CRL_NOT_YET_VALID ||
                         (error == X509_V_ERR_CRL_HAS_EXPIRED && revocations.use_expired);
    if (excused) X509_STORE_CTX_set_error(check, X509_V_OK);
    return excused ? 1 : 0;
  }
  if (!revocations.Include(X509_STORE_CTX_get_current_cert(check))) return 1;
  X509_STORE_CTX_set_error(check, X509_V_ERR_CERT_REVOKED);
  return 0;
}

Revocations Enforce(SSL_CTX* context, const TlsConfig& config, std::string_view content) {
  Revocations revocations{.lists = ParseRevocationLists(content, config.crl),
                          .use_expired = config.use_expired_crl};
  for (const Owned<X509_CRL>& list : revocations.lists) {
    // The first search sorts a list, which must be over before workers share it.
    const std::unique_ptr<ASN1_INTEGER, decltype(&ASN1_INTEGER_free)> any(ASN1_INTEGER_new(),
                                                                          ASN1_INTEGER_free);
    if (any) X509_CRL_get0_by_serial(list.get(), nullptr, any.get());
    Require(X509_STORE_add_crl(SSL_CTX_get_cert_store(context), list.get()) == 1,
            "cannot use the revocation lists in", config.crl);
    if (const ASN1_TIME* next = X509_CRL_get0_nextUpdate(list.get())) {
      revocations.first_expiry = std::min(revocations.first_expiry, ToTime(next));
    }
  }
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_CRL_CHECK);
  return revocations;
}

// Writes into a ticket when the first certificate of the client's chain expires. The ticket that
// follows a resumption inherits that.
int StampExpiry(SSL* ssl, void*) {
  if (SSL_session_reused(ssl) == 1) return 1;
  const auto* chain = SSL_get0_verified_chain(ssl);
  const int64_t expiry = sk_X509_num(chain) > 0 ? FirstExpiry(chain) : 0;
  return SSL_SESSION_set1_ticket_appdata(SSL_get_session(ssl), &expiry, sizeof expiry);
}

// A ticket that is ignored leads to a full handshake, where the client may show a newer
// certificate.
SSL_TICKET_RETURN CheckExpiry(SSL* ssl, SSL_SESSION* session, const unsigned char*, size_t,
                              SSL_TICKET_STATUS status, void*) {
  if (status != SSL_TICKET_SUCCESS && status != SSL_TICKET_SUCCESS_RENEW) {
    return SSL_TICKET_RETURN_IGNORE_RENEW;
  }
  void* stamp = nullptr;
  size_t size = 0;
  int64_t expiry = 0;
  SSL_SESSION_get0_ticket_appdata(session, &stamp, &size);
  if (size == sizeof expiry) std::memcpy(&expiry, stamp, size);
  const Revocations& revocations = Attached<Revocations>::Of(ssl);
  if (!revocations.use_expired) expiry = std::min<int64_t>(expiry, revocations.first_expiry);
  if (std::time(nullptr) >= expiry) return SSL_TICKET_RETURN_IGNORE_RENEW;
  return status == SSL_TICKET_SUCCESS ? SSL_TICKET_RETURN_USE : SSL_TICKET_RETURN_USE_RENEW;
}

}  // namespace

std::string VerifyClients(SSL_CTX* context, const TlsConfig& config,
                          std::vector<FileExpiry>& expiries) {
  expiries.push_back(Trust(context, config.client_ca));
  SSL_CTX_set_client_CA_list(context, SSL_load_client_CA_file(config.client_ca.c_str()));
  const std::string lists = config.crl.empty() ? "" : ReadWholeFile(config.crl);
  Revocations revocations = config.crl.empty() ? Revocations() : Enforce(context, config, lists);
  if (revocations.first_expiry != kEndless) {
    expiries.push_back({FileExpiry::Kind::kRevocationList, config.crl, revocations.first_expiry});
  }
  Attached<Revocations>::Set(context, std::move(revocations));
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, JudgeCertificate);
  SSL_CTX_set_session_ticket_cb(context, StampExpiry, CheckExpiry, nullptr);
  return ReadWholeFile(config.client_ca) + lists;
}

}  // namespace idlegate::openssl

#include "server/transport/certificate_choice.h"

#include <openssl/x509v3.h>

#include <algorithm>
#include <map>

#include "config/text.h"

namespace idlegate::openssl {
namespace {

std::string LowerText(const ASN1_STRING* text) {
  return config::Lower({reinterpret_cast<const char*>(ASN1_STRING_get0_data(text)),
                        static_cast<size_t>(ASN1_STRING_length(text))});
}

// Its DNS names or, if it has none, its common name.
std::vector<std::string> HostNames(const X509* certificate) {
  std::vector<std::string> hosts;
  const auto names = AlternativeNames(certificate);
  for (int index = 0; index < sk_GENERAL_NAME_num(names.get()); ++index) {
    const GENERAL_NAME* name = sk_GENERAL_NAME_value(names.get(), index);
    if (name->type == GEN_DNS) hosts.push_back(LowerText(name->d.dNSName));
  }
  const X509_NAME* subject = X509_get_subject_name(certificate);
  const int common = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
  if (hosts.empty() && common >= 0) {
    hosts.push_back(LowerText(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, common))));
  }
  return hosts;
}

class CertificateChoice {
 public:
  explicit CertificateChoice(std::vector<KeyPair> pairs) : pairs_(std::move(pairs)) {
    for (const KeyPair& pair : pairs_) {
      for (std::string& host : HostNames(pair.certificate.get())) {
        by_name_.emplace(std::move(host), &pair);
      }
    }
    fallback_.push_back(&pairs_.front());
    for (const std::string& host : HostNames(pairs_.front().certificate.get())) {
      Gather(host, fallback_);
    }
  }

  // OpenSSL holds a pair for each type of key, and picks one that the client can verify.
  [[nodiscard]] bool Present(SSL* ssl) const {
    const char* asked = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    const Candidates named = asked != nullptr ? Named(config::Lower(asked)) : Candidates();
    SSL_certs_clear(ssl);
    return std::ranges::all_of(named.empty() ? fallback_ : named, [&](const KeyPair* pair) {
      return SSL_use_cert_and_key(ssl, pair->certificate.get(), pair->key.get(),
                                  pair->issuers.get(), 1) == 1;
    });
  }

 private:
  using Candidates = std::vector<const KeyPair*>;

  [[nodiscard]] Candidates Named(std::string host) const {
    if (host.ends_with('.')) host.pop_back();
    Candidates found;
    Gather(host, found);
    if (const size_t dot = host.find('.'); dot != 0 && dot != std::string::npos) {
      Gather(host.replace(0, dot, 1, '*'), found);
    }
    return found;
  }

  // Adds the pairs for `host` whose type of key is not there yet.
  void Gather(const std::string& host, Candidates& found) const {
    const auto key_type = [](const KeyPair* pair) { return EVP_PKEY_get_base_id(pair->key.get()); };
    for (auto [entry, end] = by_name_.equal_range(host); entry != end; ++entry) {
      if (std::ranges::count(found, key_type(entry->second), key_type) == 0) {
        found.push_back(entry->second);
      }
    }
  }

  std::vector<KeyPair> pairs_;
  std::multimap<std::string, const KeyPair*> by_name_;  // Equal names keep the order of the list.
  Candidates fallback_;
};

int AcceptServerName(SSL*, int*, void*) { return SSL_TLSEXT_ERR_OK; }

}  // namespace

void PresentByName(SSL_CTX* context, std::vector<KeyPair> pairs) {
  // Only a name that was accepted is remembered when TLS 1.2 resumes.
  SSL_CTX_callback_ctrl(context, SSL_CTRL_SET_TLSEXT_SERVERNAME_CB,
                        reinterpret_cast<void (*)()>(AcceptServerName));
  // This finds a pair that OpenSSL refuses, such as one with too short a key, before a client does.
  for (const KeyPair& pair : pairs) pair.PresentIn(context);
  if (pairs.size() == 1) return;
  Attached<CertificateChoice>::Set(context, CertificateChoice(std::move(pairs)));
  SSL_CTX_set_cert_cb(
      context,
      [](SSL* ssl, void*) { return Attached<CertificateChoice>::Of(ssl).Present(ssl) ? 1 : 0; },
      nullptr);
}

}  // namespace idlegate::openssl

// A throwaway certificate for tests.
#pragma once

#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <sys/mman.h>

#include <string>

#include "server/net/unique_fd.h"

namespace idlegate {

// A key and its self-signed certificate in one file, which is thus also its own CA.
class Pem {
 public:
  Pem(const char* common_name, const char* alternative_names) : file_(memfd_create("pem", 0)) {
    EVP_PKEY* key = EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519");
    X509* certificate = X509_new();
    X509_set_version(certificate, X509_VERSION_3);
    X509_gmtime_adj(X509_getm_notBefore(certificate), -60);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
    X509_NAME* name = X509_get_subject_name(certificate);
    const auto* text = reinterpret_cast<const unsigned char*>(common_name ? common_name : "test");
    X509_NAME_add_entry_by_txt(name, common_name ? "CN" : "O", MBSTRING_UTF8, text, -1, -1, 0);
    X509_set_issuer_name(certificate, name);
    X509_EXTENSION* names =
        X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, alternative_names);
    X509_add_ext(certificate, names, -1);
    X509_set_pubkey(certificate, key);
    X509_sign(certificate, key, nullptr);
    BIO* out = BIO_new_fd(file_.get(), BIO_NOCLOSE);
    PEM_write_bio_PrivateKey(out, key, nullptr, nullptr, 0, nullptr, nullptr);
    PEM_write_bio_X509(out, certificate);
    BIO_free(out);
    X509_EXTENSION_free(names);
    X509_free(certificate);
    EVP_PKEY_free(key);
  }

  [[nodiscard]] std::string path() const { return "/proc/self/fd/" + std::to_string(file_.get()); }

 private:
  UniqueFd file_;
};

}  // namespace idlegate

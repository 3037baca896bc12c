#include "server/transport/credentials.h"

#include <openssl/pem.h>

#include <algorithm>
#include <array>
#include <limits>

namespace idlegate::openssl {
namespace {

// Without this OpenSSL would ask the terminal for the passphrase.
int NoPassphrase(char*, int, int, void*) { return -1; }

// Whether a PEM reader stopped at the end of its input, and not at a damaged or cut-off block.
bool ReachedEnd() {
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) return false;
  ERR_clear_error();
  return true;
}

Owned<STACK_OF(X509)> ReadChain(const std::string& file) {
  constexpr std::string_view kFault = "cannot load a PEM certificate from";
  const Owned<BIO> pem(BIO_new_file(file.c_str(), "r"));
  Owned<STACK_OF(X509)> chain(sk_X509_new_null());
  Require(pem && chain, kFault, file);
  while (X509* next = PEM_read_bio_X509_AUX(pem.get(), nullptr, NoPassphrase, nullptr)) {
    sk_X509_push(chain.get(), next);
  }
  Require(sk_X509_num(chain.get()) > 0 && ReachedEnd(), kFault, file);
  return chain;
}

// The place of the key's own certificate, counted from 1, or 0 if it is not there.
int PlaceInChain(const STACK_OF(X509) * chain, const EVP_PKEY* key) {
  int place = 0;
  for (int index = 0; index < sk_X509_num(chain) && place == 0; ++index) {
    if (X509_check_private_key(sk_X509_value(chain, index), key) == 1) place = index + 1;
  }
  ERR_clear_error();
  return place;
}

}  // namespace

KeyPair::KeyPair(const KeyPairFiles& files) {
  const Owned<BIO> pem(BIO_new_file(files.key.c_str(), "r"));
  if (pem) key.reset(PEM_read_bio_PrivateKey(pem.get(), nullptr, NoPassphrase, nullptr));
  Require(key != nullptr, "cannot load an unencrypted PEM key from", files.key);
  issuers = ReadChain(files.certificate);
  const int place = PlaceInChain(issuers.get(), key.get());
  Require(place != 0, "the key " + files.key + " does not match the certificate",
          files.certificate);
  Require(place == 1,
          "the chain is in the wrong order: the key's certificate must come first, and is number " +
              std::to_string(place) + " in",
          files.certificate);
  expiry = {FileExpiry::Kind::kCertificate, files.certificate, FirstExpiry(issuers.get())};
  certificate.reset(sk_X509_shift(issuers.get()));
}

void KeyPair::PresentIn(SSL_CTX* context) const {
  Require(SSL_CTX_use_cert_and_key(context, certificate.get(), key.get(), issuers.get(), 1) == 1,
          "cannot use the certificate in", expiry.file);
}

FileExpiry Trust(SSL_CTX* context, const std::string& file) {
  Require(SSL_CTX_load_verify_file(context, file.c_str()) == 1,
          "cannot load PEM CA certificates from", file);
  // A file with nothing but revocation lists loads too, and would verify nobody.
  const Owned<STACK_OF(X509)> all(X509_STORE_get1_all_certs(SSL_CTX_get_cert_store(context)));
  Require(sk_X509_num(all.get()) > 0, "there is no CA certificate in", file);
  // What the user names is trusted, also if it is an intermediate.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
  FileExpiry expiry{FileExpiry::Kind::kAuthorities, file};
  for (int index = 0; index < sk_X509_num(all.get()); ++index) {
    expiry.at = std::max(expiry.at, ToTime(X509_get0_notAfter(sk_X509_value(all.get(), index))));
  }
  return expiry;
}

std::string ReadWholeFile(const std::string& file) {
  const Owned<BIO> input(BIO_new_file(file.c_str(), "rb"));
  Require(input != nullptr, "cannot read", file);
  std::string content;
  std::array<char, 4096> block{};
  for (size_t size = 0; BIO_read_ex(input.get(), block.data(), block.size(), &size) == 1;) {
    content.append(block.data(), size);
  }
  Require(BIO_eof(input.get()) == 1, "cannot read", file);
  return content;
}

std::vector<Owned<X509_CRL>> ParseRevocationLists(std::string_view content,
                                                  const std::string& file) {
  constexpr std::string_view kFault = "cannot load revocation lists from";
  const Owned<BIO> input(BIO_new_mem_buf(content.data(), static_cast<int>(content.size())));
  std::vector<Owned<X509_CRL>> lists;
  if (content.find("-----BEGIN") == std::string_view::npos) {
    lists.emplace_back(d2i_X509_CRL_bio(input.get(), nullptr));
    Require(lists.back() && BIO_eof(input.get()) == 1, kFault, file);
    return lists;
  }
  while (X509_CRL* next = PEM_read_bio_X509_CRL(input.get(), nullptr, NoPassphrase, nullptr)) {
    lists.emplace_back(next);
  }
  Require(!lists.empty() && ReachedEnd(), kFault, file);
  return lists;
}

std::time_t ToTime(const ASN1_TIME* time) {
  std::tm parts{};
  return ASN1_TIME_to_tm(time, &parts) == 1 ? timegm(&parts) : 0;
}

std::time_t FirstExpiry(const STACK_OF(X509) * chain) {
  std::time_t first = std::numeric_limits<std::time_t>::max();
  for (int index = 0; index < sk_X509_num(chain); ++index) {
    first = std::min(first, ToTime(X509_get0_notAfter(sk_X509_value(chain, index))));
  }
  return first;
}

}  // namespace idlegate::openssl

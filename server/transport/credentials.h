// Reads certificates, keys and revocation lists. Each function throws std::runtime_error with the
// file and the cause.
#pragma once

#include <ctime>
#include <string>
#include <vector>

#include "config/listener.h"
#include "server/transport/openssl_support.h"
#include "server/transport/tls_files.h"

namespace idlegate::openssl {

struct KeyPair {
  explicit KeyPair(const KeyPairFiles& files);

  // Replaces any pair whose key is of the same type.
  void PresentIn(SSL_CTX* context) const;

  Owned<EVP_PKEY> key;
  Owned<X509> certificate;
  Owned<STACK_OF(X509)> issuers;
  FileExpiry expiry;  // Of whichever in the chain ends first.
};

// Returns when the last of these authorities expires, since a bundle often keeps outdated ones.
FileExpiry Trust(SSL_CTX* context, const std::string& file);

std::string ReadWholeFile(const std::string& file);
// `content` is that of `file`: one list in DER, or any number in PEM.
std::vector<Owned<X509_CRL>> ParseRevocationLists(std::string_view content,
                                                  const std::string& file);

// A time that cannot be read counts as long past.
std::time_t ToTime(const ASN1_TIME* time);
// When the first of these certificates expires.
std::time_t FirstExpiry(const STACK_OF(X509) * chain);

}  // namespace idlegate::openssl

// Ownership and errors for the code that sets OpenSSL's contexts up.
#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>

namespace idlegate::openssl {

struct Free {
  void operator()(BIO* it) const { BIO_free(it); }
  void operator()(EVP_PKEY* it) const { EVP_PKEY_free(it); }
  void operator()(GENERAL_NAMES* it) const { GENERAL_NAMES_free(it); }
  void operator()(X509* it) const { X509_free(it); }
  void operator()(X509_CRL* it) const { X509_CRL_free(it); }
  void operator()(STACK_OF(X509) * it) const { sk_X509_pop_free(it, X509_free); }
};

template <typename T>
using Owned = std::unique_ptr<T, Free>;

// Throws with the first error in OpenSSL's queue, which is the root of the others.
inline void Require(bool done, std::string_view what, const std::string& file = {}) {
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

inline const unsigned char* Bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

inline Owned<GENERAL_NAMES> AlternativeNames(const X509* certificate) {
  return Owned<GENERAL_NAMES>(static_cast<GENERAL_NAMES*>(
      X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr)));
}

// Data for a context's callbacks, one of each type. It belongs to OpenSSL's context, which
// handshakes keep alive past a reload.
template <typename T>
class Attached {
 public:
  static void Set(SSL_CTX* context, T value) {
    auto owned = std::make_unique<T>(std::move(value));
    Require(SSL_CTX_set_ex_data(context, Index(), owned.get()) == 1, "cannot set up TLS");
    std::ignore = owned.release();
  }

  static const T& Of(const SSL* ssl) {
    return *static_cast<const T*>(SSL_CTX_get_ex_data(SSL_get_SSL_CTX(ssl), Index()));
  }

 private:
  static int Index() {
    static const int kIndex = SSL_CTX_get_ex_new_index(
        0, nullptr, nullptr, nullptr, [](void*, void* value, CRYPTO_EX_DATA*, int, long, void*) {
          delete static_cast<T*>(value);
        });
    return kIndex;
  }
};

}  // namespace idlegate::openssl

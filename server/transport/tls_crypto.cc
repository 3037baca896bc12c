#include "server/transport/tls_crypto.h"

#include <malloc.h>
#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/ssl.h>

#include <cstdlib>
#include <cstring>
#include <memory>

namespace idlegate::tls_crypto {
namespace {

const uint8_t* Bytes(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}
uint8_t* Bytes(char* text) { return reinterpret_cast<uint8_t*>(text); }

// A context takes a kilobyte, so a session has none, and keys the thread's for each record. Null if
// OpenSSL lacks the cipher.
EVP_CIPHER_CTX* ContextFor(Cipher cipher) {
  using Context =
      std::unique_ptr<EVP_CIPHER_CTX, decltype([](auto* c) { EVP_CIPHER_CTX_free(c); })>;
  thread_local std::array<Context, 3> contexts;
  Context& context = contexts[static_cast<size_t>(cipher)];
  if (context) return context.get();
  context.reset(EVP_CIPHER_CTX_new());
  const EVP_CIPHER* algorithm = cipher == Cipher::kAes128Gcm   ? EVP_aes_128_gcm()
                                : cipher == Cipher::kAes256Gcm ? EVP_aes_256_gcm()
                                                               : EVP_chacha20_poly1305();
  if (context && EVP_EncryptInit_ex2(context.get(), algorithm, nullptr, nullptr, nullptr) != 1) {
    context.reset();
  }
  return context.get();
}

// With no `out`, `input` is the additional data.
bool Update(EVP_CIPHER_CTX* context, std::string_view input, char* out) {
  int size = 0;
  return input.empty() || EVP_CipherUpdate(context, Bytes(out), &size, Bytes(input),
                                           static_cast<int>(input.size())) == 1;
}

EVP_CIPHER_CTX* Begin(Cipher cipher, const Key& key, const Nonce& nonce, bool encrypt) {
  EVP_CIPHER_CTX* context = ContextFor(cipher);
  const bool keyed = context != nullptr && EVP_CipherInit_ex2(context, nullptr, key.data(),
                                                              nonce.data(), encrypt, nullptr) == 1;
  return keyed ? context : nullptr;
}

bool Finish(EVP_CIPHER_CTX* context, char* out) {
  int size = 0;
  return EVP_CipherFinal_ex(context, Bytes(out), &size) == 1;
}

OSSL_PARAM Octets(const char* name, const void* bytes, size_t size) {
  return OSSL_PARAM_construct_octet_string(name, const_cast<void*>(bytes), size);
}

OSSL_PARAM DigestOf(Cipher cipher) {
  const char* name = HashSize(cipher) == 48 ? "SHA2-384" : "SHA2-256";
  return OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, const_cast<char*>(name), 0);
}

// Freeing the context wipes its copy of the secret.
bool Derive(EVP_KDF* kdf, std::initializer_list<OSSL_PARAM> parameters, std::span<uint8_t> out) {
  const std::unique_ptr<EVP_KDF_CTX, decltype(&EVP_KDF_CTX_free)> context(EVP_KDF_CTX_new(kdf),
                                                                          EVP_KDF_CTX_free);
  return context && EVP_KDF_derive(context.get(), out.data(), out.size(), parameters.begin()) == 1;
}

void* Allocate(size_t size, const char*, int) { return std::malloc(size); }

void Free(void* block, const char*, int) {
  if (block == nullptr) return;
  // Larger blocks are buffers for records, and hold no keys.
  if (const size_t size = malloc_usable_size(block); size < SSL3_RT_MAX_PLAIN_LENGTH)
    Wipe(block, size);
  std::free(block);
}

// OpenSSL grows a block that holds secrets by allocating another, and wiping the first.
void* Reallocate(void* block, size_t size, const char*, int) { return std::realloc(block, size); }

}  // namespace

bool Seal(Cipher cipher, const Key& key, const Nonce& nonce, std::string_view aad,
          std::initializer_list<std::string_view> parts, char* out) {
  EVP_CIPHER_CTX* context = Begin(cipher, key, nonce, true);
  if (context == nullptr || !Update(context, aad, nullptr)) return false;
  for (const std::string_view part : parts) {
    if (!Update(context, part, out)) return false;
    out += part.size();
  }
  return Finish(context, out) &&
         EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, kTagSize, out) == 1;
}

bool Open(Cipher cipher, const Key& key, const Nonce& nonce, std::string_view aad,
          std::string_view sealed, char* out) {
  const std::string_view text = sealed.substr(0, sealed.size() - kTagSize);
  char* tag = const_cast<char*>(sealed.data() + text.size());
  EVP_CIPHER_CTX* context = Begin(cipher, key, nonce, false);
  return context != nullptr && Update(context, aad, nullptr) && Update(context, text, out) &&
         EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, kTagSize, tag) == 1 &&
         Finish(context, out + text.size());
}

void ForgetLastKey(Cipher cipher) { Begin(cipher, {}, {}, true); }

bool ExpandLabel(Cipher cipher, const Secret& secret, std::string_view label,
                 std::span<uint8_t> out) {
  static EVP_KDF* const kKdf = EVP_KDF_fetch(nullptr, OSSL_KDF_NAME_TLS1_3_KDF, nullptr);
  constexpr std::string_view kPrefix = "tls13 ";
  int mode = EVP_KDF_HKDF_MODE_EXPAND_ONLY;
  return Derive(
      kKdf,
      {DigestOf(cipher), OSSL_PARAM_construct_int(OSSL_KDF_PARAM_MODE, &mode),
       Octets(OSSL_KDF_PARAM_KEY, secret.data(), HashSize(cipher)),
       Octets(OSSL_KDF_PARAM_PREFIX, kPrefix.data(), kPrefix.size()),
       Octets(OSSL_KDF_PARAM_LABEL, label.data(), label.size()), OSSL_PARAM_construct_end()},
      out);
}

bool Prf(Cipher cipher, const Secret& master, std::string_view seed, std::span<uint8_t> out) {
  static EVP_KDF* const kKdf = EVP_KDF_fetch(nullptr, OSSL_KDF_NAME_TLS1_PRF, nullptr);
  return Derive(kKdf,
                {DigestOf(cipher), Octets(OSSL_KDF_PARAM_SECRET, master.data(), master.size()),
                 Octets(OSSL_KDF_PARAM_SEED, seed.data(), seed.size()), OSSL_PARAM_construct_end()},
                out);
}

const char* AlertName(uint8_t description) {
  OPENSSL_init_ssl(OPENSSL_INIT_LOAD_SSL_STRINGS, nullptr);
  const char* name =
      ERR_reason_error_string(ERR_PACK(ERR_LIB_SSL, 0, SSL_AD_REASON_OFFSET + description));
  return name != nullptr ? name : "an unknown alert";
}

void Wipe(void* secret, size_t size) { explicit_bzero(secret, size); }

bool WipeWhatOpenSslFrees() { return CRYPTO_set_mem_functions(Allocate, Reallocate, Free) == 1; }

}  // namespace idlegate::tls_crypto

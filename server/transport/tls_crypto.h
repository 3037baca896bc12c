// The cryptography that the record layer needs. Each function is a call into OpenSSL.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace idlegate::tls_crypto {

enum class Cipher : uint8_t { kAes128Gcm, kAes256Gcm, kChaCha20Poly1305 };

inline constexpr size_t kTagSize = 16;

// A cipher with a shorter key, or a hash with a shorter secret, uses the front of these.
using Key = std::array<uint8_t, 32>;
using Secret = std::array<uint8_t, 48>;
using Nonce = std::array<uint8_t, 12>;

constexpr size_t KeySize(Cipher cipher) { return cipher == Cipher::kAes128Gcm ? 16 : 32; }
// Every suite with one of these ciphers pairs AES-256 with SHA-384, and the others with SHA-256.
constexpr size_t HashSize(Cipher cipher) { return cipher == Cipher::kAes256Gcm ? 48 : 32; }

// Encrypts `parts` as one message, and writes that and its tag to `out`.
[[nodiscard]] bool Seal(Cipher cipher, const Key& key, const Nonce& nonce, std::string_view aad,
                        std::initializer_list<std::string_view> parts, char* out);
// `sealed` ends with its tag. After false, what was written to `out` must not be used.
[[nodiscard]] bool Open(Cipher cipher, const Key& key, const Nonce& nonce, std::string_view aad,
                        std::string_view sealed, char* out);
// All sessions of a thread share one OpenSSL context for each cipher. This wipes its last key.
void ForgetLastKey(Cipher cipher);

// HKDF-Expand-Label with an empty context (RFC 8446, 7.1).
[[nodiscard]] bool ExpandLabel(Cipher cipher, const Secret& secret, std::string_view label,
                               std::span<uint8_t> out);
// The PRF of TLS 1.2 (RFC 5246, 5). `seed` starts with the label.
[[nodiscard]] bool Prf(Cipher cipher, const Secret& master, std::string_view seed,
                       std::span<uint8_t> out);

// OpenSSL's words for an alert that the peer has sent.
[[nodiscard]] const char* AlertName(uint8_t description);

void Wipe(void* secret, size_t size);
// OpenSSL frees a connection with its traffic secrets still in it. Call this before any other use
// of OpenSSL, or it returns false.
[[nodiscard]] bool WipeWhatOpenSslFrees();

}  // namespace idlegate::tls_crypto

#include "server/transport/openssl_connection.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <new>

#include "server/net/address.h"
#include "server/transport/openssl_support.h"

namespace idlegate {
namespace {

using tls_crypto::Cipher;

// The body of a Finished record with AES-GCM in TLS 1.2: the explicit nonce, the message, the tag.
constexpr size_t kGcmFinishedSize = 8 + 16 + tls_crypto::kTagSize;

// The bytes of the call in progress. OpenSSL's memory BIOs would keep their largest size for good.
struct CallBytes {
  std::string_view received;
  std::string* wire = nullptr;
};

thread_local CallBytes call;

const BIO_METHOD* CallMethod() {
  static const BIO_METHOD* const kMethod = [] {
    BIO_METHOD* method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "call");
    BIO_meth_set_read_ex(method, [](BIO* bio, char* data, size_t size, size_t* done) {
      *done = call.received.copy(data, size);
      call.received.remove_prefix(*done);
      BIO_clear_retry_flags(bio);
      if (*done == 0) BIO_set_retry_read(bio);
      return *done > 0 ? 1 : 0;
    });
    BIO_meth_set_write_ex(method, [](BIO*, const char* data, size_t size, size_t* done) {
      call.wire->append(data, size);
      *done = size;
      return 1;
    });
    BIO_meth_set_ctrl(
        method, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return method;
  }();
  return kMethod;
}

SSL* NewConnection(SSL_CTX* context) {
  SSL* ssl = SSL_new(context);
  BIO* bio = BIO_new(CallMethod());
  if (ssl == nullptr || bio == nullptr) throw std::bad_alloc();
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl, bio, bio);
  return ssl;
}

std::string ToUtf8(const ASN1_STRING* text) {
  unsigned char* bytes = nullptr;
  const int size = ASN1_STRING_to_UTF8(&bytes, text);
  if (size < 0) return {};
  std::string result(bytes, bytes + size);
  OPENSSL_free(bytes);
  return result;
}

std::string NameIn(const X509* certificate) {
  if (certificate == nullptr) return {};
  const X509_NAME* subject = X509_get_subject_name(certificate);
  if (const int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1); index >= 0) {
    return ToUtf8(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
  }
  const auto names = openssl::AlternativeNames(certificate);
  for (int index = 0; index < sk_GENERAL_NAME_num(names.get()); ++index) {
    const GENERAL_NAME* name = sk_GENERAL_NAME_value(names.get(), index);
    if (name->type == GEN_DNS || name->type == GEN_URI) return ToUtf8(name->d.ia5);
  }
  return {};
}

std::optional<Cipher> CipherOf(const SSL_CIPHER* suite) {
  const int cipher = SSL_CIPHER_get_cipher_nid(suite);
  const int hash = EVP_MD_get_type(SSL_CIPHER_get_handshake_digest(suite));
  if (cipher == NID_aes_128_gcm && hash == NID_sha256) return Cipher::kAes128Gcm;
  if (cipher == NID_aes_256_gcm && hash == NID_sha384) return Cipher::kAes256Gcm;
  if (cipher == NID_chacha20_poly1305 && hash == NID_sha256) return Cipher::kChaCha20Poly1305;
  return std::nullopt;
}

}  // namespace

OpenSslConnection::OpenSslConnection(SSL_CTX* context) : ssl_(NewConnection(context)) {
  SSL_set_app_data(ssl_, this);
  SSL_set_msg_callback(ssl_, CountRecord);
  SSL_set_msg_callback_arg(ssl_, this);
  SSL_set_accept_state(ssl_);
}

OpenSslConnection::OpenSslConnection(SSL_CTX* context, std::string host)
    : OpenSslConnection(context) {
  SSL_set_connect_state(ssl_);
  if (host.ends_with('.')) host.pop_back();
  if (Address::Parse(host)) {
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl_), host.c_str()) != 1) Fail();
    return;
  }
  SSL_set_hostflags(ssl_, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  if (SSL_set1_host(ssl_, host.c_str()) != 1 ||
      SSL_ctrl(ssl_, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, host.data()) != 1) {
    Fail();
  }
}

OpenSslConnection::~OpenSslConnection() { SSL_free(ssl_); }

// A line is a label, the client's random and the secret, the last two in hex.
void OpenSslConnection::KeepTrafficSecret(const SSL* ssl, const char* line) {
  const std::string_view text(line);
  const bool servers = text.starts_with("SERVER_TRAFFIC_SECRET_0 ");
  if (!servers && !text.starts_with("CLIENT_TRAFFIC_SECRET_0 ")) return;
  auto& self = *static_cast<OpenSslConnection*>(SSL_get_app_data(ssl));
  Direction& direction = servers == (SSL_is_server(ssl) == 1) ? self.write_ : self.read_;
  tls_crypto::Secret& secret = direction.keys.secret;
  direction.has_secret = OPENSSL_hexstr2buf_ex(secret.data(), secret.size(), nullptr,
                                               line + text.rfind(' ') + 1, '\0') == 1;
}

// OpenSSL does not tell its sequence numbers, but it reports each record's header, and each message
// after its record. The last keys begin after ChangeCipherSpec in TLS 1.2, and after Finished in
// TLS 1.3, where session tickets follow under them.
void OpenSslConnection::CountRecord(int written, int, int type, const void* bytes, size_t size,
                                    SSL* ssl, void* self) {
  auto& connection = *static_cast<OpenSslConnection*>(self);
  std::optional<uint64_t>& records = (written != 0 ? connection.write_ : connection.read_).records;
  const int first = size != 0 ? *static_cast<const uint8_t*>(bytes) : -1;
  const bool last_keys_begin = SSL_version(ssl) == TLS1_3_VERSION
                                   ? type == SSL3_RT_HANDSHAKE && first == SSL3_MT_FINISHED
                                   : type == SSL3_RT_HEADER && first == SSL3_RT_CHANGE_CIPHER_SPEC;
  if (last_keys_begin) {
    records = 0;
  } else if (type == SSL3_RT_HEADER && records) {
    ++*records;
  }
}

void OpenSslConnection::Handshake(std::string_view& received, std::string& wire) {
  if (failure_ != nullptr) return;
  const size_t earlier = wire.size();
  call = {received, &wire};
  ERR_clear_error();
  const int result = SSL_do_handshake(ssl_);
  established_ = result == 1;
  received = call.received;
  if (!established_ && SSL_get_error(ssl_, result) != SSL_ERROR_WANT_READ) return Fail();
  if (wire.size() >= earlier + kGcmFinishedSize) {
    last_written_.assign(wire, wire.size() - kGcmFinishedSize);
  }
}

TlsPeer OpenSslConnection::Peer() const {
  const char* server_name = SSL_get_servername(ssl_, TLSEXT_NAMETYPE_host_name);
  const unsigned char* alpn = nullptr;
  unsigned alpn_size = 0;
  SSL_get0_alpn_selected(ssl_, &alpn, &alpn_size);
  return {.server_name = server_name != nullptr ? server_name : "",
          .alpn = {alpn, alpn + alpn_size},
          .certificate_name = NameIn(SSL_get0_peer_certificate(ssl_)),
          .version = SSL_get_version(ssl_),
          .cipher = SSL_get_cipher_name(ssl_),
          .has_certificate = SSL_get0_peer_certificate(ssl_) != nullptr,
          .resumed = SSL_session_reused(ssl_) == 1};
}

std::optional<TlsRecords::State> OpenSslConnection::ExportRecords() const {
  const SSL_SESSION* session = SSL_get_session(ssl_);
  const std::optional<Cipher> cipher = CipherOf(SSL_get_current_cipher(ssl_));
  if (!cipher || !read_.records || !write_.records || SSL_has_pending(ssl_) == 1 ||
      SSL_SESSION_get_compress_id(session) != 0) {
    return std::nullopt;
  }
  TlsRecords::State state{.read_sequence = *read_.records,
                          .write_sequence = *write_.records,
                          .read = read_.keys,
                          .write = write_.keys,
                          .cipher = *cipher,
                          .tls13 = SSL_version(ssl_) == TLS1_3_VERSION,
                          .is_client = SSL_is_server(ssl_) == 0};
  const uint8_t fragment = SSL_SESSION_get_max_fragment_length(session);
  if (fragment <= TLSEXT_max_fragment_length_4096) state.max_fragment_code = fragment & 7;
  const bool keyed = state.tls13 ? read_.has_secret && write_.has_secret &&
                                       TlsRecords::DeriveKeys(*cipher, state.read) &&
                                       TlsRecords::DeriveKeys(*cipher, state.write)
                                 : ExportTls12Keys(state);
  if (keyed) return state;
  ERR_clear_error();
  return std::nullopt;
}

// RFC 5246, 6.3: the key block is the client's key, the server's, the client's IV and the server's.
bool OpenSslConnection::ExportTls12Keys(TlsRecords::State& state) const {
  std::array<uint8_t, 2 * SSL3_RANDOM_SIZE> randoms{};
  SSL_get_server_random(ssl_, randoms.data(), SSL3_RANDOM_SIZE);
  SSL_get_client_random(ssl_, randoms.data() + SSL3_RANDOM_SIZE, SSL3_RANDOM_SIZE);
  const std::string seed = "key expansion" + std::string(randoms.begin(), randoms.end());
  const bool gcm = state.cipher != Cipher::kChaCha20Poly1305;
  const size_t key_size = tls_crypto::KeySize(state.cipher);
  const size_t iv_size = gcm ? 4 : sizeof(tls_crypto::Nonce);

  TlsRecords::Keys master;
  std::array<uint8_t, 2 * (sizeof(tls_crypto::Key) + sizeof(tls_crypto::Nonce))> block{};
  const bool derived = SSL_SESSION_get_master_key(SSL_get_session(ssl_), master.secret.data(),
                                                  master.secret.size()) == master.secret.size() &&
                       tls_crypto::Prf(state.cipher, master.secret, seed, block);
  for (const size_t servers : {0, 1}) {
    TlsRecords::Keys& keys = (servers == 0) == state.is_client ? state.write : state.read;
    std::copy_n(block.begin() + servers * key_size, key_size, keys.key.begin());
    std::copy_n(block.begin() + 2 * key_size + servers * iv_size, iv_size, keys.iv.begin());
  }
  tls_crypto::Wipe(block.data(), block.size());
  // OpenSSL chose the explicit nonce of its one record, number 0. With that as the rest of the IV,
  // no later sequence number can repeat it.
  if (gcm) std::copy_n(last_written_.begin(), 8, state.write.iv.begin() + 4);
  return derived && state.write_sequence == 1;
}

void OpenSslConnection::Receive(std::string_view received, std::string& plain, std::string& wire) {
  call = {received, &wire};
  // SSL_get_error() would take another connection's leftover error for this one's. SSL_want_read()
  // needs no such care, but stays true after a bad record.
  ERR_clear_error();
  std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record;
  // A read that is sure to find nothing would still allocate a buffer and free it.
  while (failure_ == nullptr && !closed() && (!call.received.empty() || SSL_pending(ssl_) > 0)) {
    size_t size = 0;
    if (SSL_read_ex(ssl_, record.data(), record.size(), &size) == 1) {
      plain.append(record.data(), size);
    } else if (const int error = SSL_get_error(ssl_, 0);
               error != SSL_ERROR_WANT_READ && error != SSL_ERROR_ZERO_RETURN) {
      Fail();
    }
  }
}

void OpenSslConnection::Send(std::string_view plain, std::string& wire) {
  if (failure_ != nullptr || plain.empty()) return;
  call = {{}, &wire};
  size_t written = 0;
  if (SSL_write_ex(ssl_, plain.data(), plain.size(), &written) != 1) Fail();
}

void OpenSslConnection::Close(std::string& wire) {
  if (failure_ != nullptr || !established_ || (SSL_get_shutdown(ssl_) & SSL_SENT_SHUTDOWN) != 0) {
    return;
  }
  call = {{}, &wire};
  if (SSL_shutdown(ssl_) < 0) Fail();
}

bool OpenSslConnection::closed() const {
  return (SSL_get_shutdown(ssl_) & SSL_RECEIVED_SHUTDOWN) != 0;
}

bool OpenSslConnection::mid_record() const {
  // "RB" is "reading the body", of which nothing need be buffered yet.
  return SSL_has_pending(ssl_) == 1 || std::string_view(SSL_rstate_string(ssl_)) == "RB";
}

// Leaves the thread's error queue empty, so that one connection's fault is never another's.
void OpenSslConnection::Fail() {
  const unsigned long error = ERR_peek_last_error();
  const char* reason = ERR_GET_REASON(error) == SSL_R_CERTIFICATE_VERIFY_FAILED
                           ? X509_verify_cert_error_string(SSL_get_verify_result(ssl_))
                           : ERR_reason_error_string(error);
  failure_ = reason != nullptr ? reason : "the peer broke off the exchange";
  ERR_clear_error();
}

}  // namespace idlegate

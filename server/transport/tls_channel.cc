// Runs one OpenSSL connection over the caller's bytes.
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <array>
#include <new>

#include "server/net/address.h"
#include "server/transport/tls.h"

namespace idlegate {
namespace {

// The bytes of the call in progress. OpenSSL's memory BIOs would keep their largest size for good.
struct Transfer {
  std::string_view received;
  std::string* wire = nullptr;
};

thread_local Transfer transfer;
thread_local const char* last_error = "";

const BIO_METHOD* TransferMethod() {
  static const BIO_METHOD* const kMethod = [] {
    BIO_METHOD* method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "transfer");
    BIO_meth_set_read_ex(method, [](BIO* bio, char* data, size_t size, size_t* done) {
      *done = transfer.received.copy(data, size);
      transfer.received.remove_prefix(*done);
      BIO_clear_retry_flags(bio);
      if (*done == 0) BIO_set_retry_read(bio);
      return *done > 0 ? 1 : 0;
    });
    BIO_meth_set_write_ex(method, [](BIO*, const char* data, size_t size, size_t* done) {
      transfer.wire->append(data, size);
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
  BIO* bio = BIO_new(TransferMethod());
  if (ssl == nullptr || bio == nullptr) throw std::bad_alloc();
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl, bio, bio);
  return ssl;
}

// OpenSSL keeps what only the handshake needed for the life of a connection: 4 KB of ephemeral
// keys, and as much again for each of the peer's certificates. With no renegotiation all of that
// can go, but for the names in the first certificate. Setting a key's type frees its contents.
void DropHandshakeState(SSL* ssl) {
  for (const int which : {SSL_CTRL_GET_TMP_KEY, SSL_CTRL_GET_PEER_TMP_KEY}) {
    if (EVP_PKEY* key = nullptr; SSL_ctrl(ssl, which, 0, static_cast<void*>(&key)) == 1) {
      EVP_PKEY_set_type(key, EVP_PKEY_X25519);
      EVP_PKEY_free(key);
    }
  }
  if (const X509* certificate = SSL_get0_peer_certificate(ssl)) {
    EVP_PKEY_set_type(X509_get0_pubkey(certificate), EVP_PKEY_X25519);
  }
  for (auto* chain : {SSL_get_peer_cert_chain(ssl), SSL_get0_verified_chain(ssl)}) {
    while (X509* certificate = sk_X509_pop(chain)) X509_free(certificate);
  }
  SSL_free_buffers(ssl);
}

std::string ToUtf8(const ASN1_STRING* text) {
  unsigned char* bytes = nullptr;
  const int size = ASN1_STRING_to_UTF8(&bytes, text);
  if (size < 0) return {};
  std::string result(bytes, bytes + size);
  OPENSSL_free(bytes);
  return result;
}

}  // namespace

TlsChannel::TlsChannel(const TlsContext& context) : ssl_(NewConnection(context.context_)) {
  SSL_set_accept_state(ssl_);
}

TlsChannel::TlsChannel(const TlsContext& context, const std::string& host)
    : ssl_(NewConnection(context.context_)) {
  SSL_set_connect_state(ssl_);
  std::string name = context.server_name_.empty() ? host : context.server_name_;
  if (name.ends_with('.')) name.pop_back();
  if (Address::Parse(name)) {
    failed_ = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl_), name.c_str()) != 1;
  } else {
    SSL_set_hostflags(ssl_, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    failed_ =
        SSL_set1_host(ssl_, name.c_str()) != 1 ||
        SSL_ctrl(ssl_, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, name.data()) != 1;
  }
  if (failed_) Fail();
}

TlsChannel::~TlsChannel() { SSL_free(ssl_); }

TlsChannel::Status TlsChannel::Receive(std::string_view received, std::string& plain,
                                       std::string& wire) {
  if (failed_) return Status::kFailed;
  transfer = {received, &wire};
  if (!established_) {
    if (SSL_do_handshake(ssl_) != 1) return SSL_want_read(ssl_) ? Status::kOpen : Fail();
    established_ = true;
    DropHandshakeState(ssl_);
  }
  std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record;
  const auto closed = [this] { return (SSL_get_shutdown(ssl_) & SSL_RECEIVED_SHUTDOWN) != 0; };
  // A read that is sure to find nothing would still allocate a buffer and free it.
  while (!closed() && (!transfer.received.empty() || SSL_pending(ssl_) > 0)) {
    size_t size = 0;
    if (SSL_read_ex(ssl_, record.data(), record.size(), &size) == 1) {
      plain.append(record.data(), size);
    } else if (SSL_want_read(ssl_)) {
      // A session ticket or a key update leaves buffers behind.
      if (!mid_record()) SSL_free_buffers(ssl_);
    } else if (SSL_get_error(ssl_, 0) != SSL_ERROR_ZERO_RETURN) {
      return Fail();
    }
  }
  return closed() ? Status::kClosed : Status::kOpen;
}

bool TlsChannel::Send(std::string_view plain, std::string& wire) {
  if (failed_ || plain.empty()) return !failed_;
  transfer = {{}, &wire};
  size_t written = 0;
  if (SSL_write_ex(ssl_, plain.data(), plain.size(), &written) != 1) Fail();
  return !failed_;
}

void TlsChannel::Close(std::string& wire) {
  if (failed_ || !established_ || (SSL_get_shutdown(ssl_) & SSL_SENT_SHUTDOWN) != 0) return;
  transfer = {{}, &wire};
  if (SSL_shutdown(ssl_) < 0) Fail();
}

bool TlsChannel::mid_record() const {
  // "RB" is "reading the body", of which nothing need be buffered yet.
  return SSL_has_pending(ssl_) == 1 || std::string_view(SSL_rstate_string(ssl_)) == "RB";
}

std::string TlsChannel::PeerName() const {
  const X509* certificate = SSL_get0_peer_certificate(ssl_);
  if (certificate == nullptr) return {};
  const X509_NAME* subject = X509_get_subject_name(certificate);
  if (const int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1); index >= 0) {
    return ToUtf8(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
  }
  const std::unique_ptr<GENERAL_NAMES, decltype(&GENERAL_NAMES_free)> names(
      static_cast<GENERAL_NAMES*>(
          X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr)),
      GENERAL_NAMES_free);
  for (int index = 0; index < sk_GENERAL_NAME_num(names.get()); ++index) {
    const GENERAL_NAME* name = sk_GENERAL_NAME_value(names.get(), index);
    if (name->type == GEN_DNS || name->type == GEN_URI) return ToUtf8(name->d.ia5);
  }
  return {};
}

std::string TlsChannel::LastError() { return last_error; }

// Leaves the thread's error queue empty, so that one connection's fault is never another's.
TlsChannel::Status TlsChannel::Fail() {
  failed_ = true;
  const unsigned long error = ERR_peek_last_error();
  const char* reason = ERR_GET_REASON(error) == SSL_R_CERTIFICATE_VERIFY_FAILED
                           ? X509_verify_cert_error_string(SSL_get_verify_result(ssl_))
                           : ERR_reason_error_string(error);
  last_error = reason != nullptr ? reason : "the peer broke off the exchange";
  ERR_clear_error();
  return Status::kFailed;
}

}  // namespace idlegate

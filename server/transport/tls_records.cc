// Section numbers are those of RFC 8446 (TLS 1.3) unless another is named. TLS 1.2 is RFC 5246,
// with RFC 5288 for AES-GCM and RFC 7905 for ChaCha20-Poly1305.
#include "server/transport/tls_records.h"

#include <algorithm>

#include "server/net/bytes.h"

namespace idlegate {
namespace {

using tls_crypto::kTagSize;
using tls_crypto::Nonce;

constexpr size_t kMaxPlaintext = size_t{1} << 14;
constexpr std::string_view kLegacyVersion = "\x03\x03";
// A record with no data adds 1 to the debt, and this much more if it makes us derive keys or reply.
constexpr size_t kDebtOfWork = 7;
// Each read and each record of data pays for one such, so that keep-alives are no flood.
constexpr size_t kPayment = 1 + kDebtOfWork;

enum AlertLevel : uint8_t { kWarning = 1, kFatal = 2 };
enum AlertDescription : uint8_t {
  kCloseNotify = 0,
  kUnexpectedMessage = 10,
  kBadRecordMac = 20,
  kRecordOverflow = 22,
  kIllegalParameter = 47,
  kDecodeError = 50,
  kProtocolVersion = 70,
  kInternalError = 80,
  kUserCanceled = 90,
  kNoRenegotiation = 100,
};
enum MessageType : uint8_t {
  kHelloRequest = 0,
  kClientHello = 1,
  kNewSessionTicket = 4,
  kKeyUpdate = 24,
};

// 5.3: the sequence number, padded on the left, XOR the IV. RFC 7905, 2 has the same. AES-GCM in
// TLS 1.2 lets the sender choose any unique last 8 bytes (RFC 5288, 3), so it serves there too.
Nonce NonceFor(Nonce iv, uint64_t sequence) {
  for (size_t i = iv.size(); sequence != 0; sequence >>= 8)
    iv[--i] ^= static_cast<uint8_t>(sequence);
  return iv;
}

// RFC 5246, 6.2.3.3: the sequence number, the header's type and version, and the plaintext's
// length.
std::string Tls12AdditionalData(uint64_t sequence, std::string_view header, size_t size) {
  std::string data;
  AppendBigEndian(sequence, 8, data);
  data.append(header.substr(0, 3));
  AppendBigEndian(size, 2, data);
  return data;
}

}  // namespace

// Ends the connection, unless `cause` is null.
struct TlsRecords::Fault {
  explicit operator bool() const { return cause != nullptr; }

  const char* cause = nullptr;
  uint8_t alert = kCloseNotify;  // To send; kCloseNotify stands for none.
};

size_t TlsRecords::explicit_nonce_size() const {
  return state_.tls13 || state_.cipher == tls_crypto::Cipher::kChaCha20Poly1305 ? 0 : 8;
}

size_t TlsRecords::max_fragment() const {
  return state_.max_fragment_code == 0 ? kMaxPlaintext : size_t{256} << state_.max_fragment_code;
}

// 7.3
bool TlsRecords::DeriveKeys(tls_crypto::Cipher cipher, Keys& keys) {
  const std::span key(keys.key.data(), tls_crypto::KeySize(cipher));
  return tls_crypto::ExpandLabel(cipher, keys.secret, "key", key) &&
         tls_crypto::ExpandLabel(cipher, keys.secret, "iv", keys.iv);
}

// 7.2. The sequence number starts again with each key (5.3).
bool TlsRecords::UpdateKeys(Keys& keys, uint64_t& sequence) const {
  Keys next;
  const std::span secret(next.secret.data(), tls_crypto::HashSize(state_.cipher));
  if (!tls_crypto::ExpandLabel(state_.cipher, keys.secret, "traffic upd", secret) ||
      !DeriveKeys(state_.cipher, next)) {
    return false;
  }
  keys = next;
  sequence = 0;
  return true;
}

void TlsRecords::Fail() {
  state_.failed = true;
  state_.read = state_.write = {};
}

// Receiving.

TlsRecords::Fault TlsRecords::AddDebt(size_t amount) {
  if (state_.debt + amount > kMaxDebt) return {"too many records with no data", kUnexpectedMessage};
  state_.debt = static_cast<uint16_t>(state_.debt + amount);
  return {};
}

void TlsRecords::PayDebt() { state_.debt -= std::min<uint16_t>(state_.debt, kPayment); }

size_t TlsRecords::RecordSize(std::string_view start) {
  return kHeaderSize + (start.size() < kHeaderSize ? 0 : ReadBigEndian(start.substr(3, 2)));
}

const char* TlsRecords::Receive(std::string_view& input, std::string& plain, std::string& wire) {
  if (state_.failed) return "the connection has failed before";
  PayDebt();
  while (input.size() >= kHeaderSize && !state_.close_received) {
    const size_t size = RecordSize(input);
    const size_t start = plain.size();
    Type type{};
    Fault fault = CheckHeader(input);
    if (!fault && input.size() < size) break;
    if (!fault) fault = Unprotect(input.substr(0, size), type, plain);
    if (!fault) fault = Handle(type, std::string_view(plain).substr(start), wire);
    // Only authentic application data is passed on.
    if (fault || type != Type::kData) plain.resize(start);
    if (fault) {
      if (fault.alert != kCloseNotify) SendAlert(kFatal, fault.alert, wire);
      Fail();
      return fault.cause;
    }
    input.remove_prefix(size);
  }
  return nullptr;
}

// 5.2, and RFC 5246, 6.2.3. After the handshake, change_cipher_spec is unexpected too (5).
TlsRecords::Fault TlsRecords::CheckHeader(std::string_view record) const {
  const auto type = static_cast<Type>(record[0]);
  const bool control = type == Type::kAlert || type == Type::kHandshake;
  if (type != Type::kData && (state_.tls13 || !control)) {
    return {"unexpected record type", kUnexpectedMessage};
  }
  // TLS 1.3 ignores the version, though the additional data covers it.
  if (!state_.tls13 && record.substr(1, 2) != kLegacyVersion) {
    return {"wrong version number", kProtocolVersion};
  }
  if (RecordSize(record) - kHeaderSize > kMaxPlaintext + (state_.tls13 ? 256 : 2048)) {
    return {"encrypted length too long", kRecordOverflow};
  }
  return {};
}

// Appends the record's content to `plain`.
TlsRecords::Fault TlsRecords::Unprotect(std::string_view record, Type& type, std::string& plain) {
  constexpr Fault kForged{"decryption failed or bad record mac", kBadRecordMac};
  const std::string_view header = record.substr(0, kHeaderSize);
  const size_t overhead = kHeaderSize + explicit_nonce_size() + kTagSize;
  if (record.size() < overhead) return kForged;
  if (state_.read_sequence == UINT64_MAX) return {"sequence numbers ran out", kInternalError};
  const uint64_t sequence = state_.read_sequence++;

  // RFC 5288, 3: the peer's own choice follows the 4 bytes of salt.
  Nonce nonce = NonceFor(state_.read.iv, sequence);
  std::ranges::copy(record.substr(kHeaderSize, explicit_nonce_size()), nonce.begin() + 4);
  const size_t start = plain.size();
  const size_t size = record.size() - overhead;
  plain.resize(start + size);
  if (!tls_crypto::Open(state_.cipher, state_.read.key, nonce,
                        state_.tls13 ? header : Tls12AdditionalData(sequence, header, size),
                        record.substr(kHeaderSize + explicit_nonce_size()), plain.data() + start)) {
    return kForged;
  }

  constexpr Fault kOverflow{"data length too long", kRecordOverflow};
  type = static_cast<Type>(header[0]);
  if (state_.tls13) {
    // 5.4: the content, its type, and any number of zeros.
    if (size > kMaxPlaintext + 1) return kOverflow;
    const size_t last = std::string_view(plain).substr(start).find_last_not_of('\0');
    if (last == std::string_view::npos) return {"a record has no type", kUnexpectedMessage};
    type = static_cast<Type>(plain[start + last]);
    plain.resize(start + last);
  }
  return plain.size() - start > max_fragment() ? kOverflow : Fault();
}

TlsRecords::Fault TlsRecords::Handle(Type type, std::string_view content, std::string& wire) {
  // 5.1: nothing may come between the fragments of a handshake message.
  if (state_.tls13 && state_.message_header_size != 0 && type != Type::kHandshake) {
    return {"a record interrupts a handshake message", kUnexpectedMessage};
  }
  if (type == Type::kData && !content.empty()) {
    PayDebt();
    return {};
  }
  if (const Fault flood = AddDebt(1)) return flood;
  if (type == Type::kData) return {};
  // 5.4: only application data may be empty.
  if (type == Type::kAlert && !content.empty()) return HandleAlert(content);
  if (type == Type::kHandshake && !content.empty()) return HandleHandshake(content, wire);
  return {"unexpected record", kUnexpectedMessage};
}

// 6: in TLS 1.3 the description alone says whether an alert is fatal. A record holds just one
// (5.1).
TlsRecords::Fault TlsRecords::HandleAlert(std::string_view alert) {
  if (alert.size() != 2) return {"invalid alert", kDecodeError};
  const auto description = static_cast<uint8_t>(alert[1]);
  const bool fatal = state_.tls13 ? description != kCloseNotify && description != kUserCanceled
                                  : alert[0] != kWarning;
  if (fatal) return {tls_crypto::AlertName(description)};
  state_.close_received = description == kCloseNotify;
  return {};
}

// A record may hold several messages, or part of one (5.1). Only a KeyUpdate's body is of any use.
TlsRecords::Fault TlsRecords::HandleHandshake(std::string_view fragment, std::string& wire) {
  std::array<uint8_t, 4>& header = state_.message;
  while (!fragment.empty()) {
    while (state_.message_header_size < header.size()) {
      if (fragment.empty()) return {};
      header[state_.message_header_size++] = static_cast<uint8_t>(fragment.front());
      fragment.remove_prefix(1);
      if (state_.message_header_size < header.size()) continue;
      if (const Fault fault = BeginMessage(wire)) return fault;
    }
    if (header[0] == kKeyUpdate && !fragment.empty()) {
      // 4.6.3. The message must end its record, since what follows is under the next key (5.1).
      if (fragment.size() != 1) return {"a KeyUpdate does not end its record", kUnexpectedMessage};
      if (fragment[0] != 0 && fragment[0] != 1) return {"bad key update", kIllegalParameter};
      if (!UpdateKeys(state_.read, state_.read_sequence)) return {"no next key", kInternalError};
      if (fragment[0] == 1) state_.key_update_owed = true;
    }
    size_t left = size_t{header[1]} << 16 | size_t{header[2]} << 8 | header[3];
    const size_t passed = std::min(left, fragment.size());
    fragment.remove_prefix(passed);
    left -= passed;
    for (size_t i = 3; i != 0; --i) header[i] = static_cast<uint8_t>(left >> 8 * (3 - i));
    if (left == 0) state_.message_header_size = 0;
  }
  return {};
}

TlsRecords::Fault TlsRecords::BeginMessage(std::string& wire) {
  const auto [type, high, middle, low] = state_.message;
  // 4.6.1. Upstream connections are not resumed, so a ticket is skipped.
  if (state_.tls13 && state_.is_client && type == kNewSessionTicket) return {};
  const MessageType renegotiation = state_.is_client ? kHelloRequest : kClientHello;
  if (type != (state_.tls13 ? kKeyUpdate : renegotiation)) {
    return {"unexpected message", kUnexpectedMessage};
  }
  if (const Fault flood = AddDebt(kDebtOfWork)) return flood;
  if (type == kKeyUpdate) {
    return high == 0 && middle == 0 && low == 1 ? Fault() : Fault{"bad key update", kDecodeError};
  }
  // RFC 5246, 7.2.2: the peer may carry on without renegotiating.
  SendAlert(kWarning, kNoRenegotiation, wire);
  return {};
}

// Sending.

bool TlsRecords::Send(std::string_view plain, std::string& wire) {
  while (!plain.empty()) {
    // 4.6.3: a requested update goes before the next data, so one answers any number of requests.
    if (state_.tls13 && (state_.key_update_owed || state_.write_sequence >= kRecordsForEachKey)) {
      constexpr std::string_view kUpdateNotRequested("\x18\0\0\1\0", 5);
      if (!Protect(Type::kHandshake, kUpdateNotRequested, wire)) return false;
      state_.key_update_owed = false;
      if (!UpdateKeys(state_.write, state_.write_sequence)) Fail();
    }
    const std::string_view fragment = plain.substr(0, max_fragment());
    if (!Protect(Type::kData, fragment, wire)) return false;
    plain.remove_prefix(fragment.size());
  }
  return !state_.failed;
}

// 5.2, and RFC 5246, 6.2.3.3. This is the only place that encrypts, and it always uses up its
// sequence number.
bool TlsRecords::Protect(Type type, std::string_view content, std::string& wire) {
  if (state_.failed || state_.close_sent || state_.write_sequence == UINT64_MAX) return false;
  const uint64_t sequence = state_.write_sequence++;
  const Nonce nonce = NonceFor(state_.write.iv, sequence);
  const char inner_type = static_cast<char>(type);
  const std::string_view trailer(&inner_type, state_.tls13 ? 1 : 0);
  const size_t sealed_size = content.size() + trailer.size() + kTagSize;

  std::string header(1, static_cast<char>(state_.tls13 ? Type::kData : type));
  header.append(kLegacyVersion);
  AppendBigEndian(explicit_nonce_size() + sealed_size, 2, header);
  const size_t start = wire.size();
  wire.append(header).append(nonce.end() - explicit_nonce_size(), nonce.end());
  wire.resize(wire.size() + sealed_size);
  if (tls_crypto::Seal(
          state_.cipher, state_.write.key, nonce,
          state_.tls13 ? header : Tls12AdditionalData(sequence, header, content.size()),
          {content, trailer}, wire.data() + wire.size() - sealed_size)) {
    return true;
  }
  wire.resize(start);
  Fail();
  return false;
}

void TlsRecords::SendAlert(uint8_t level, uint8_t description, std::string& wire) {
  const std::array alert{static_cast<char>(level), static_cast<char>(description)};
  Protect(Type::kAlert, {alert.data(), alert.size()}, wire);
}

// 6.1: this ends one direction, and the other may go on.
void TlsRecords::Close(std::string& wire) {
  SendAlert(kWarning, kCloseNotify, wire);
  state_.close_sent = true;
}

}  // namespace idlegate

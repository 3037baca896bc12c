// The TLS record layer after the handshake, for the AEAD suites of TLS 1.3 and 1.2. It keeps only
// keys and sequence numbers, so that a session is small and can move to another process.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "server/transport/tls_crypto.h"

namespace idlegate {

// A nonce follows from the sequence number, so two copies of one State must never both send. In a
// takeover the new process sends nothing before the commit, and the old one nothing after it.
class TlsRecords {
 public:
  // One direction's keys. The secret is for the KeyUpdate of TLS 1.3.
  struct Keys {
    ~Keys() { tls_crypto::Wipe(this, sizeof *this); }

    tls_crypto::Secret secret{};
    tls_crypto::Key key{};
    tls_crypto::Nonce iv{};
  };

  struct State {
    uint64_t read_sequence = 0;
    uint64_t write_sequence = 0;
    Keys read;
    Keys write;
    // The header of the handshake message being read. Its length counts down as the body passes.
    std::array<uint8_t, 4> message{};
    uint16_t debt = 0;  // For recent records that carried no data.
    tls_crypto::Cipher cipher : 2 = tls_crypto::Cipher::kAes128Gcm;
    uint8_t max_fragment_code : 3 = 0;  // As in RFC 6066, 4; or 0 for the usual 16 KiB.
    uint8_t message_header_size : 3 = 0;
    bool tls13 : 1 = true;
    bool is_client : 1 = false;
    bool key_update_owed : 1 = false;
    bool close_sent : 1 = false;
    bool close_received : 1 = false;
    bool failed : 1 = false;
  };

  static constexpr size_t kHeaderSize = 5;
  // With one key, AES-GCM is safe for about 2^24.5 full records (RFC 8446, 5.5).
  static constexpr uint64_t kRecordsForEachKey = uint64_t{1} << 23;
  // A flood of records with no data ends the connection at this debt. It leaves room for a thousand
  // key updates, which may pile up while a client is not read.
  static constexpr uint16_t kMaxDebt = 8192;

  // Fills in the key and IV of TLS 1.3 from the secret.
  [[nodiscard]] static bool DeriveKeys(tls_crypto::Cipher cipher, Keys& keys);
  // How long the record is that `start` begins, or the header's size until that is whole.
  [[nodiscard]] static size_t RecordSize(std::string_view start);

  // Until Begin() it counts as failed, and so can neither send nor receive.
  TlsRecords() = default;
  void Begin(const State& state) { state_ = state; }
  TlsRecords(const TlsRecords&) = delete;
  TlsRecords& operator=(const TlsRecords&) = delete;
  ~TlsRecords() { tls_crypto::ForgetLastKey(state_.cipher); }
  [[nodiscard]] const State& state() const { return state_; }

  // Takes the whole records off the front of `input`, and appends their data to `plain` and any
  // alert to `wire`. It stops after close_notify. Returns null, or why the connection has failed.
  [[nodiscard]] const char* Receive(std::string_view& input, std::string& plain, std::string& wire);
  // Returns false after a failure or Close().
  [[nodiscard]] bool Send(std::string_view plain, std::string& wire);
  void Close(std::string& wire);

 private:
  enum class Type : uint8_t { kAlert = 21, kHandshake = 22, kData = 23 };
  struct Fault;

  [[nodiscard]] size_t explicit_nonce_size() const;
  [[nodiscard]] size_t max_fragment() const;
  [[nodiscard]] Fault AddDebt(size_t amount);
  void PayDebt();
  [[nodiscard]] Fault CheckHeader(std::string_view record) const;
  [[nodiscard]] Fault Unprotect(std::string_view record, Type& type, std::string& plain);
  [[nodiscard]] Fault Handle(Type type, std::string_view content, std::string& wire);
  [[nodiscard]] Fault HandleAlert(std::string_view alert);
  [[nodiscard]] Fault HandleHandshake(std::string_view fragment, std::string& wire);
  [[nodiscard]] Fault BeginMessage(std::string& wire);
  [[nodiscard]] bool UpdateKeys(Keys& keys, uint64_t& sequence) const;
  bool Protect(Type type, std::string_view content, std::string& wire);
  void SendAlert(uint8_t level, uint8_t description, std::string& wire);
  void Fail();

  State state_{.failed = true};
};

}  // namespace idlegate

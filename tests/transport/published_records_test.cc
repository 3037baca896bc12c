// The secrets and records here are from section 3 of RFC 8448, "Example Handshake Traces for
// TLS 1.3", by Martin Thomson.
#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>

#include "server/transport/tls_records.h"

namespace idlegate {
namespace {

std::string FromHex(const std::string& hex) {
  std::string bytes;
  for (size_t at = 0; at < hex.size(); at += 2) {
    bytes += static_cast<char>(std::stoi(hex.substr(at, 2), nullptr, 16));
  }
  return bytes;
}

// `records` are the bytes 0 to 49 as application data, and then close_notify.
void CheckTrace(const std::string& secret, uint64_t sequence, const std::string& records) {
  TlsRecords::Keys keys;
  std::ranges::copy(FromHex(secret), keys.secret.begin());
  REQUIRE(TlsRecords::DeriveKeys(tls_crypto::Cipher::kAes128Gcm, keys));
  TlsRecords layer;
  layer.Begin(TlsRecords::State{
      .read_sequence = sequence, .write_sequence = sequence, .read = keys, .write = keys});
  std::string payload(50, '\0');
  std::iota(payload.begin(), payload.end(), '\0');

  std::string wire;
  CHECK(layer.Send(payload, wire));
  layer.Close(wire);
  REQUIRE(wire == FromHex(records));

  std::string_view input = wire;
  std::string plain;
  std::string reply;
  CHECK(layer.Receive(input, plain, reply) == nullptr);
  CHECK(plain == payload);
  CHECK(bool{layer.state().close_received});
}

TEST_CASE("the client's records of RFC 8448 are reproduced") {
  CheckTrace("9e40646ce79a7f9dc05af8889bce6552875afa0b06df0087f792ebb7c17504a5", 0,
             "1703030043a23f7054b62c94d0affafe8228ba55cbefacea42f914aa66bcab3f2b9819a8a5b46b395bd5"
             "4a9a20441e2b62974e1f5a6292a2977014bd1e3deae63aeebb21694915e4"
             "1703030013c9872760655666b74d7ff1153efd6db6d0b0e3");
}

TEST_CASE("the server's records of RFC 8448, which follow its ticket, are reproduced") {
  CheckTrace("a11af9f05531f856ad47116b45a950328204b4f44bfb6b3a4b4f1f3fcb631643", 1,
             "17030300432e937e11ef4ac740e538ad36005fc4a46932fc3225d05f82aa1b36e30efaf97d90e6dffc60"
             "2dcb501a59a8fcc49c4bf2e5f0a21c0047c2abf332540dd032e167c2955d"
             "1703030013b58fd67166ebf599d24720cfbe7efa7a8864a9");
}

}  // namespace
}  // namespace idlegate

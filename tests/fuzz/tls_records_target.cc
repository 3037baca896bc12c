// Gives the same records, under the same keys, to OpenSSL's record layer and to ours.
#include <utility>

#include "server/net/bytes.h"
#include "tests/fuzz/targets.h"
#include "tests/transport/openssl_peer.h"

namespace idlegate::fuzz {
namespace {

using namespace tls_test;

// Fewer than either layer takes for a flood of records with no data.
constexpr int kMaxRecords = 24;

struct Record {
  char type = kData;
  std::string content;
  size_t padding = 0;
  bool damaged = false;
  uint8_t position = 0;  // Of the damage, and of the split between two reads.
};

// A byte of flags, the content's size, a position, and the content.
Record TakeRecord(std::string_view& input) {
  constexpr std::array<char, 8> kTypes{kData, kData, kData, kAlert, kHandshake, kHandshake, 20, 0};
  const uint8_t flags = ByteAt(input, 0);
  Record record{.type = kTypes.at(flags & 7),
                .content = std::string(input.substr(3, ByteAt(input, 1) % 16)),
                .damaged = flags >> 3 == 31,
                .position = ByteAt(input, 2)};
  input.remove_prefix(3 + record.content.size());
  if ((flags & 8) != 0) record.padding = record.position;
  if (flags >> 4 == 14) record.content.append(kFullRecord - 8, 'x');
  // Chance would seldom make a whole KeyUpdate.
  if (flags >> 4 == 1) record.content.insert(0, "\x18\0\0\1"sv);
  if (flags >> 4 == 2) record.content = std::string("\x18\0\0\1"sv) + static_cast<char>(flags & 1);
  return record;
}

// Finds the first record on which the two layers are known to differ.
class KnownDifferences {
 public:
  bool Include(const Record& record, const TlsRecords::State& reader) {
    std::string_view content = record.content;
    char type = record.type;
    if (reader.tls13) {
      // OpenSSL 3.0 does not count padding towards the limit of RFC 8446, 5.4.
      if (content.size() <= kFullRecord && content.size() + record.padding > kFullRecord) {
        return true;
      }
      // A type of zero is padding, so the content's last other byte is the type.
      while (type == 0 && !content.empty()) {
        type = content.back();
        content.remove_suffix(1);
      }
    }
    // OpenSSL skips an empty record of most types, and we allow only empty application data.
    if (content.empty() && type != kData) return true;
    // OpenSSL lets alerts and empty records interrupt a handshake message.
    if (reader.message_header_size != 0 && (type == kAlert || content.empty())) return true;
    if (type == kAlert) {
      // OpenSSL fails on the fifth warning in a row, and on any no_renegotiation.
      return ++alerts_ >= 5 || (!reader.tls13 && content == "\1\x64");
    }
    if (type != kHandshake) return false;
    // OpenSSL parses tickets and requests to renegotiate, where we read only their headers.
    return !reader.tls13 || (reader.is_client && reader.message_header_size == 0 &&
                             content.front() == SSL3_MT_NEWSESSION_TICKET);
  }

 private:
  int alerts_ = 0;
};

// Our layer in the place of the link's OpenSSL peer.
TlsChannel::State OtherEnd(TlsChannel::State state) {
  std::swap(state.records.read, state.records.write);
  std::swap(state.records.read_sequence, state.records.write_sequence);
  state.records.is_client = !state.records.is_client;
  return state;
}

}  // namespace

void TlsRecordStream(std::string_view input) {
  if (input.empty()) return;
  const uint8_t choice = ByteAt(input, 0);
  input.remove_prefix(1);
  tls_test::Link link(
      {kSuites.at(choice / 2 % kSuites.size()), choice % 2 == 0 ? Role::kServer : Role::kClient});
  OpenSslPeer& reference = link.peer;
  link.channel = std::make_unique<TlsChannel>(OtherEnd(link.channel->Save()));

  KnownDifferences differences;
  bool comparable = true;
  Status status = Status::kOpen;
  for (int count = 0; count < kMaxRecords && input.size() >= 3 && status == Status::kOpen;
       ++count) {
    const Record record = TakeRecord(input);
    const TlsRecords::State reader = link.channel->Save().records;
    std::string wire = Forge(reader, record.type, record.content, record.padding);
    const size_t position = record.position % wire.size();
    // Damage to the length would only leave both waiting.
    if (record.damaged) wire[position == 3 || position == 4 ? 0 : position] ^= 1;

    const size_t earlier = link.plain.size();
    link.Receive(wire.substr(0, position));
    link.Move();
    status = link.Receive(wire.substr(position));
    Require(!record.damaged || (status == Status::kFailed && link.plain.size() == earlier),
            "a damaged record fails, and yields nothing");

    comparable = comparable && !differences.Include(record, reader);
    if (!comparable) continue;
    Require(reference.Receive(wire) == status, "OpenSSL gives the same verdict");
    Require(reference.plain == link.plain, "OpenSSL gives the same data");
  }
}

}  // namespace idlegate::fuzz

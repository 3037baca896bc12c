#include "server/protocol/jt808/packet.h"

#include "server/net/bytes.h"

namespace idlegate::jt808 {
namespace {

constexpr uint16_t kEdition2019 = 0x4000;

char Checksum(std::string_view bytes) {
  char sum = 0;
  for (const char byte : bytes) sum = static_cast<char>(sum ^ byte);
  return sum;
}

}  // namespace

std::optional<Packet> Packet::Read(std::string_view frame) {
  if (frame.starts_with(kFlag)) frame.remove_prefix(1);
  if (!frame.ends_with(kFlag)) return std::nullopt;
  Packet packet;
  std::string& content = packet.content_;
  for (size_t at = 0; at + 1 < frame.size(); ++at) {
    const bool escaped = frame[at] == kEscape && (frame[at + 1] == 1 || frame[at + 1] == 2);
    content += escaped && frame[at + 1] == 2 ? kFlag : frame[at];
    if (escaped) ++at;
  }
  if (content.size() < kShortestContent || Checksum(content) != 0) return std::nullopt;
  content.pop_back();
  if (content.size() < packet.serial_offset() + 2) return std::nullopt;
  return packet;
}

bool Packet::is_2019() const { return (ReadBigEndian(content().substr(2, 2)) & kEdition2019) != 0; }

uint16_t Packet::id() const { return static_cast<uint16_t>(ReadBigEndian(content().substr(0, 2))); }

std::string_view Packet::phone() const {
  return is_2019() ? content().substr(5, 10) : content().substr(4, 6);
}

std::string_view Packet::serial() const { return content().substr(serial_offset(), 2); }

std::string_view Packet::body() const { return content().substr(serial_offset() + 2); }

void Packet::Reply(uint16_t id, uint16_t serial, std::string_view body, std::string& out) const {
  std::string head;
  AppendBigEndian(id, 2, head);
  AppendBigEndian(body.size() | (is_2019() ? kEdition2019 : 0), 2, head);
  head += content().substr(4, serial_offset() - 4);
  AppendBigEndian(serial, 2, head);
  const auto sum = static_cast<char>(Checksum(head) ^ Checksum(body));
  out += kFlag;
  for (const std::string_view part : {std::string_view(head), body, std::string_view(&sum, 1)}) {
    for (const char byte : part) {
      const bool escaped = byte == kFlag || byte == kEscape;
      out += escaped ? kEscape : byte;
      if (escaped) out += byte == kFlag ? '\2' : '\1';
    }
  }
  out += kFlag;
}

}  // namespace idlegate::jt808

#include "server/protocol/mqtt/packet.h"

#include "server/net/bytes.h"
#include "server/protocol/utf8.h"

namespace idlegate {
namespace {

constexpr size_t kMaxVarintSize = 4;

// Takes fields from the front of a packet. A read past the end is empty, and sets failed().
class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] bool failed() const { return failed_; }
  [[nodiscard]] size_t left() const { return rest_.size(); }

  void Fail() {
    failed_ = true;
    rest_ = {};
  }

  std::string_view Bytes(size_t size) {
    if (size > rest_.size()) Fail();
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  uint8_t Byte() { return static_cast<uint8_t>(ReadBigEndian(Bytes(1))); }
  std::string_view Binary() { return Bytes(ReadBigEndian(Bytes(2))); }

  std::string_view Text() {
    const std::string_view text = Binary();
    if (!IsUtf8(text) || text.find('\0') != std::string_view::npos) Fail();
    return text;
  }

  uint32_t Varint() {
    uint32_t value = 0;
    for (size_t index = 0; index < kMaxVarintSize; ++index) {
      const uint32_t byte = Byte();
      value |= (byte & 0x7F) << (7 * index);
      if (byte < 0x80) return value;
    }
    Fail();
    return 0;
  }

  std::string_view Properties() { return Bytes(Varint()); }

 private:
  std::string_view rest_;
  bool failed_ = false;
};

void AppendVarint(size_t value, std::string& out) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

// Section 3.2.2.3 of version 5.
void ReadConnackProperty(FieldReader& reader, MqttConnack& connack) {
  switch (reader.Byte()) {
    case 0x12:
      connack.assigned_id = reader.Text();
      break;
    case 0x13:
      if (connack.keep_alive) reader.Fail();
      connack.keep_alive = reader.Bytes(2);
      break;
    case 0x24:  // Maximum QoS.
    case 0x25:  // Retain Available.
    case 0x28:  // Wildcard Subscription Available.
    case 0x29:  // Subscription Identifiers Available.
    case 0x2A:  // Shared Subscription Available.
      reader.Bytes(1);
      break;
    case 0x21:  // Receive Maximum.
    case 0x22:  // Topic Alias Maximum.
      reader.Bytes(2);
      break;
    case 0x11:  // Session Expiry Interval.
    case 0x27:  // Maximum Packet Size.
      reader.Bytes(4);
      break;
    case 0x26:  // User Property.
      reader.Binary();
      [[fallthrough]];
    case 0x15:  // Authentication Method.
    case 0x16:  // Authentication Data.
    case 0x1A:  // Response Information.
    case 0x1C:  // Server Reference.
    case 0x1F:  // Reason String.
      reader.Binary();
      break;
    default:
      reader.Fail();
  }
}

}  // namespace

MqttHeader MqttHeader::Read(std::string_view input) {
  MqttHeader header{.type = static_cast<MqttType>(ByteAt(input, 0) >> 4),
                    .flags = static_cast<uint8_t>(input[0] & 0x0F)};
  FieldReader reader(input.substr(1));
  header.remaining = reader.Varint();
  header.size = input.size() - reader.left();
  if (!reader.failed()) {
    header.status = Status::kDone;
  } else if (input.size() > kMaxVarintSize) {
    header.status = Status::kMalformed;
  }
  return header;
}

bool MqttHeader::IsAllowedFromClient(MqttVersion version) const {
  // Version 3.1 leaves the flags of most packets unused rather than reserved.
  const auto flags_are = [&](uint8_t required) {
    return flags == required || version == MqttVersion::k31;
  };
  switch (type) {
    case MqttType::kPublish:
      return (flags & 0x06) != 0x06;  // There is no QoS 3.
    case MqttType::kPubrel:
    case MqttType::kSubscribe:
    case MqttType::kUnsubscribe:
      return flags_are(0x02);
    case MqttType::kPuback:
    case MqttType::kPubrec:
    case MqttType::kPubcomp:
      return flags_are(0);
    case MqttType::kPingreq:
    case MqttType::kPingresp:  // A broker may ping a bridge.
      return flags_are(0) && remaining == 0;
    case MqttType::kDisconnect:
      return flags_are(0) && (remaining == 0 || version == MqttVersion::k5);
    case MqttType::kAuth:
      return flags == 0 && version == MqttVersion::k5;
    default:
      return false;
  }
}

std::optional<MqttConnect> MqttConnect::Parse(std::string_view body) {
  constexpr uint8_t kReservedFlag = 0x01;
  constexpr uint8_t kWillFlag = 0x04;
  constexpr uint8_t kPasswordFlag = 0x40;
  constexpr uint8_t kUsernameFlag = 0x80;

  FieldReader reader(body);
  const std::string_view name = reader.Binary();
  const int level = reader.Byte() & 0x7F;  // Bridges set the top bit.
  if (reader.failed() || (name != "MQTT" && name != "MQIsdp")) return std::nullopt;
  if (name == "MQTT" ? level != 4 && level != 5 : level != 3) return MqttConnect{};

  MqttConnect connect{.version = static_cast<MqttVersion>(level)};
  const uint8_t flags = reader.Byte();
  if ((flags & kReservedFlag) != 0 && connect.version != MqttVersion::k31) return std::nullopt;
  connect.keep_alive = reader.Bytes(2);
  if (connect.version == MqttVersion::k5) reader.Properties();
  connect.client_id = reader.Text();
  if ((flags & kWillFlag) != 0) {
    if (connect.version == MqttVersion::k5) reader.Properties();
    reader.Text();
    reader.Binary();
  }
  // Version 3.1 lets the packet end before a field that its flags announce.
  const auto has = [&](uint8_t flag) {
    return (flags & flag) != 0 && (reader.left() > 0 || connect.version != MqttVersion::k31);
  };
  if (has(kUsernameFlag)) connect.username = reader.Text();
  if (has(kPasswordFlag)) connect.password = reader.Binary();
  if (reader.failed() || reader.left() > 0) return std::nullopt;
  return connect;
}

std::optional<MqttConnack> MqttConnack::Parse(std::string_view body, MqttVersion version) {
  FieldReader reader(body);
  MqttConnack connack{.flags_and_code = reader.Bytes(2)};
  if (reader.failed()) return std::nullopt;
  connack.accepted = connack.flags_and_code[1] == 0;
  if (!connack.accepted) return connack;
  if (version == MqttVersion::k5 && reader.left() > 0) connack.properties = reader.Properties();
  FieldReader properties(connack.properties);
  while (properties.left() > 0) ReadConnackProperty(properties, connack);
  if (reader.failed() || reader.left() > 0 || properties.failed()) return std::nullopt;
  return connack;
}

std::string MqttConnack::WithoutKeepAlive() const {
  std::string kept(properties);
  kept.erase(keep_alive->data() - properties.data() - 1, 1 + keep_alive->size());
  std::string body(flags_and_code);
  AppendVarint(kept.size(), body);
  body += kept;
  std::string packet(1, static_cast<char>(static_cast<int>(MqttType::kConnack) << 4));
  AppendVarint(body.size(), packet);
  return packet + body;
}

}  // namespace idlegate

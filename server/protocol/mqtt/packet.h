// The parts of MQTT 3.1, 3.1.1 and 5 packets that the gateway reads.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace idlegate {

enum class MqttType : uint8_t {
  kReserved,
  kConnect,
  kConnack,
  kPublish,
  kPuback,
  kPubrec,
  kPubrel,
  kPubcomp,
  kSubscribe,
  kSuback,
  kUnsubscribe,
  kUnsuback,
  kPingreq,
  kPingresp,
  kDisconnect,
  kAuth,
};

// The protocol levels of CONNECT.
enum class MqttVersion : uint8_t { kUnknown, k31 = 3, k311 = 4, k5 = 5 };

struct MqttHeader {
  enum class Status : uint8_t { kNeedMore, kDone, kMalformed };

  static constexpr uint32_t kMaxRemaining = (1U << 28) - 1;

  // `input` is not empty. `type` and `flags` are always set.
  static MqttHeader Read(std::string_view input);

  // Whether a client that has sent its CONNECT may send this.
  [[nodiscard]] bool IsAllowedFromClient(MqttVersion version) const;

  Status status = Status::kNeedMore;
  MqttType type = MqttType::kReserved;
  uint8_t flags = 0;
  size_t size = 0;
  uint32_t remaining = 0;
};

// The views of both structs point into the body that was parsed.
struct MqttConnect {
  // Returns nothing if it is malformed. Parsing stops at an unknown version.
  static std::optional<MqttConnect> Parse(std::string_view body);

  MqttVersion version = MqttVersion::kUnknown;
  std::string_view keep_alive;  // Its two bytes.
  std::string_view client_id;
  std::optional<std::string_view> username;
  std::optional<std::string_view> password;
};

struct MqttConnack {
  // Returns nothing if it is malformed. Parsing stops at a code that refuses the client.
  static std::optional<MqttConnack> Parse(std::string_view body, MqttVersion version);

  // Rebuilds the packet without its Server Keep Alive property, which it must have.
  [[nodiscard]] std::string WithoutKeepAlive() const;

  std::string_view flags_and_code;
  bool accepted = false;
  std::string_view properties;
  std::optional<std::string_view> keep_alive;  // Its two bytes.
  std::optional<std::string_view> assigned_id;
};

}  // namespace idlegate

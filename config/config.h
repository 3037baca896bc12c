// The gateway's settings. Their keys are in process_keys.h.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "config/listener.h"

namespace idlegate {

enum class LogLevel : uint8_t { kTrace, kDebug, kInfo, kWarn, kError, kOff };
template <>
inline constexpr auto kEnumNames<LogLevel> =
    EnumWords("trace", "debug", "info", "warn", "error", "off");

struct LogConfig {
  LogLevel level = LogLevel::kInfo;
  bool json = false;
  bool operator==(const LogConfig&) const = default;
};

struct AdminConfig {
  HostPort listen;
  std::string token;       // Empty: none.
  std::string send_token;  // Likewise.
  bool operator==(const AdminConfig&) const = default;
};

// The values are part of the handoff format and of the event log's.
enum class EventType : uint8_t {
  kStart,
  kOpen,
  kClose,
  kOnline,
  kOffline,
  kMessage,
  kGap,
  kReconnect
};
template <>
inline constexpr auto kEnumNames<EventType> =
    EnumWords("start", "open", "close", "online", "offline", "message", "gap", "reconnect");

// Which events a sink is sent. It always gets its gaps.
struct EventTypes {
  [[nodiscard]] constexpr bool Has(EventType type) const { return (bits & Bit(type)) != 0; }
  constexpr void Remove(EventType type) { bits &= ~Bit(type); }
  static constexpr uint32_t Bit(EventType type) { return uint32_t{1} << static_cast<int>(type); }
  bool operator==(const EventTypes&) const = default;

  uint32_t bits = UINT32_MAX;
};

struct WebhookConfig {
  std::string url;
  std::string secret;  // Empty: unsigned.
  ClientTlsConfig tls;
  EventTypes types;
  bool operator==(const WebhookConfig&) const = default;
};

struct RedisConfig {
  std::string url;
  std::string prefix = "idlegate";
  ClientTlsConfig tls;
  size_t max_size = size_t{64} << 20;  // Of the stream.
  bool operator==(const RedisConfig&) const = default;
};

struct EventsConfig {
  bool to_stdout = true;
  EventTypes stdout_types;
  size_t history = 65536;
  size_t max_size = size_t{1} << 30;  // Of the log on disk.
  std::optional<WebhookConfig> webhook;
  std::optional<RedisConfig> redis;
  bool operator==(const EventsConfig&) const = default;
};

// Validated, and with every default filled in.
struct Config {
  static constexpr size_t kMaxListeners = 1024;

  std::optional<size_t> workers;  // Unset: auto.
  Duration batch_delay = std::chrono::milliseconds(1);
  Duration drain_delay{};
  Duration drain = std::chrono::seconds(5);
  size_t max_buffered = size_t{256} << 20;
  std::string node;
  LogConfig log;
  std::optional<AdminConfig> admin;
  EventsConfig events;
  std::string state;    // A directory. Empty: off.
  std::string handoff;  // Empty: off.
  std::vector<std::shared_ptr<const ListenerConfig>> listeners;

  // Every route, and every listener that has none.
  [[nodiscard]] std::vector<const ListenerConfig*> Served() const {
    std::vector<const ListenerConfig*> all;
    for (const auto& listener : listeners)
      std::ranges::copy(listener->Served(), back_inserter(all));
    return all;
  }
  // Whether any of them makes events of its messages.
  [[nodiscard]] bool Publishes() const {
    return std::ranges::count(Served(), Messages::kEvent, &ListenerConfig::messages) != 0;
  }
};

}  // namespace idlegate

// The words that stand for each enum in a configuration file, in the order of its values.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "config/config.h"

namespace idlegate {

template <typename Enum>
inline constexpr std::nullptr_t kEnumNames{};

template <typename... Words>
constexpr auto EnumWords(Words... words) {
  return std::array{std::string_view(words)...};
}

template <>
inline constexpr auto kEnumNames<ProtocolKind> =
    EnumWords("raw", "line", "length", "websocket", "mqtt");
template <>
inline constexpr auto kEnumNames<Balance> = EnumWords("least_connections", "first", "hash");
template <>
inline constexpr auto kEnumNames<Dial> = EnumWords("first_byte", "accept");
template <>
inline constexpr auto kEnumNames<Messages> = EnumWords("off", "event", "echo", "discard");
template <>
inline constexpr auto kEnumNames<Match> = EnumWords("exact", "prefix", "pattern");
template <>
inline constexpr auto kEnumNames<IdentitySource> = EnumWords(
    "off", "certificate", "client_id", "response_header", "auth", "query", "header", "first_frame");
template <>
inline constexpr auto kEnumNames<IdentityEncoding> = EnumWords("text", "hex", "bcd");
template <>
inline constexpr auto kEnumNames<Duplicates> = EnumWords("allow", "replace", "refuse");
template <>
inline constexpr auto kEnumNames<ProxyVersion> = EnumWords("off", "v1", "v2");
template <>
inline constexpr auto kEnumNames<EventType> =
    EnumWords("start", "open", "close", "online", "offline", "message", "gap");
template <>
inline constexpr auto kEnumNames<LogLevel> =
    EnumWords("trace", "debug", "info", "warn", "error", "off");

template <typename Enum>
constexpr std::string_view ConfigName(Enum value) {
  return kEnumNames<Enum>[static_cast<size_t>(value)];
}

}  // namespace idlegate

// The kinds of value that a key can take: how each is read, shown and described to an editor.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/names.h"
#include "config/section.h"
#include "config/timeouts.h"

namespace idlegate {

struct HostPort {
  std::string host;  // A name or an address, without brackets.
  uint16_t port = 0;
  bool operator==(const HostPort&) const = default;
};

// IPv4 is held in its IPv6-mapped form, so that one comparison serves both families.
using IpBytes = std::array<uint8_t, 16>;

struct Cidr {
  IpBytes network{};
  int prefix_bits = 0;  // Of all 128.
  bool operator==(const Cidr&) const = default;
};

// A heartbeat as the user wrote it.
struct BytePattern {
  std::string bytes;
  std::vector<bool> any;  // As long as `bytes`; true where hex had `??`.
  bool operator==(const BytePattern&) const = default;
};

struct KeyPairFiles {
  std::string certificate;
  std::string key;
  bool operator==(const KeyPairFiles&) const = default;
};

struct EventTypes;
enum class TlsVersion : uint8_t;

}  // namespace idlegate

namespace idlegate::config {

inline constexpr const char* kOffSchema = R"({"enum": ["off", false]})";
inline constexpr const char* kTextSchema =
    R"({"type": "string", "minLength": 1}, {"type": "number"})";
inline constexpr const char* kVariableSchema = R"({"$ref": "#/$defs/variable"})";
std::string PatternSchema(std::string_view regex);
std::string ListSchema(const std::string& item, size_t min_size);

template <typename T>
struct Kind {
  // Throws BadValue with the cause.
  std::function<T(const Value&)> read;
  // YAML that `read` takes, with secrets masked. Empty for a value that is not set.
  std::function<std::string(const T&)> show;
  // The JSON schemas of which a value matches one, with commas between them.
  std::string schema;
  // Whether a number is one that `read` could have given.
  std::function<bool(const T&)> in_range = [](const T&) { return true; };
};

// Text is never empty and has no control character. No fault repeats it, so it may be a secret.
extern const Kind<std::string> kText, kSecret, kSigningKey, kNamespace, kAlpnName;
Kind<std::string> TextUpTo(size_t max_size);
// Made absolute.
extern const Kind<std::string> kPath, kStateDirectory;
extern const Kind<std::string> kHttpUrl, kRedisUrl, kUrlPath, kOrigin, kServerName;
extern const Kind<KeyPairFiles> kKeyPairFiles;
extern const Kind<TlsVersion> kTlsVersion;
// Only an address to listen on may have port 0.
extern const Kind<HostPort> kListenAddress, kUpstreamAddress;
// A bare address is a network of one.
extern const Kind<Cidr> kNetwork;

// Text, or {hex: "00 ??"}.
extern const Kind<BytePattern> kBytePattern;
// Likewise, but not empty and with no ??. A separator is never a word, such as CRLF.
extern const Kind<std::string> kByteString, kSeparator;
// A pattern with no ??.
BytePattern Literal(std::string_view bytes);

extern const Kind<bool> kBool;
Kind<size_t> Count(int64_t min, int64_t max);
// 1 to 8, or LengthConfig::kVarint.
extern const Kind<size_t> kLengthSize;
Kind<int64_t> Integer(int64_t min, int64_t max);
// Written from 1, and kept from 0.
Kind<size_t> Ordinal(int64_t max);
extern const Kind<size_t> kByteSize, kLogSize;
extern const Kind<std::optional<size_t>> kWorkerCount;
// Kept as a fraction, and as events a second.
extern const Kind<double> kPercent, kRate;
// A timeout is at least 1ms or, unless it is finite, kOff. For a delay, off is zero.
extern const Kind<Duration> kTimeout, kFiniteTimeout, kDelay;
extern const Kind<EventTypes> kEventTypes;

// One of `words`, in any letter case, kept as its index. `alias` is taken for the one at `aliased`.
Kind<size_t> OneOf(const std::vector<std::string_view>& words, std::string_view alias = {},
                   size_t aliased = 0);
// One of two words, kept as whether it is `if_true`.
Kind<bool> Either(std::string_view first, std::string_view second, std::string_view if_true);

// `text` as a YAML scalar that is read back as itself. Empty for empty text.
std::string ShowText(std::string text);

template <typename Enum>
Kind<Enum> Word(std::string_view alias = {}, Enum aliased = {}) {
  const Kind<size_t> index = OneOf({kEnumNames<Enum>.begin(), kEnumNames<Enum>.end()}, alias,
                                   static_cast<size_t>(aliased));
  return {[=](const Value& value) { return static_cast<Enum>(index.read(value)); },
          [=](Enum word) { return index.show(static_cast<size_t>(word)); }, index.schema};
}

template <typename T>
Kind<std::optional<T>> Optional(const Kind<T>& kind) {
  return {kind.read, [=](const std::optional<T>& it) { return it ? kind.show(*it) : ""; },
          kind.schema, [=](const std::optional<T>& it) { return !it || kind.in_range(*it); }};
}

// Off gives a value that is zero, empty or unset, and that is shown as `shown_as`.
template <typename T>
Kind<T> OrOff(const Kind<T>& kind, const char* shown_as = "off") {
  return {[=](const Value& value) { return value.IsOff() ? T{} : kind.read(value); },
          [=](const T& it) { return it == T{} ? shown_as : kind.show(it); },
          kind.schema + ", " + kOffSchema,
          [=](const T& it) { return it == T{} || kind.in_range(it); }};
}

// A list, or one value by itself. Each bad item is a fault of its own.
template <typename T>
Kind<std::vector<T>> ListOf(const Kind<T>& kind, size_t min_size = 0) {
  const auto read = [=](const Value& value) {
    const std::vector<Value> items = value.Items();
    if (items.size() < min_size) {
      throw BadValue{"the list is empty; add an entry or leave the key out"};
    }
    std::vector<T> list;
    for (const Value& item : items) {
      item.Try([&](const Value& good) { list.push_back(kind.read(good)); });
    }
    return list;
  };
  const auto show = [=](const std::vector<T>& list) {
    std::string text;
    for (const T& item : list) text += (text.empty() ? "" : ", ") + kind.show(item);
    return list.size() < min_size ? "" : "[" + text + "]";
  };
  return {read, show, ListSchema(kind.schema, min_size)};
}

}  // namespace idlegate::config

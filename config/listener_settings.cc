// The spellings here are read by other releases, so they never change. They follow a member's type
// and not its kind, whose YAML rounds numbers, masks secrets and cannot say every derived value.
#include "config/listener_settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <stdexcept>
#include <type_traits>

#include "config/listener_keys.h"
#include "config/text.h"

namespace idlegate::config {
namespace {

// Bytes are percent-encoded, which leaves these marks free to give a value its structure.
constexpr char kItemEnd = ',';
constexpr char kPartEnd = '|';
constexpr char kAnyByte = '?';
constexpr std::string_view kUnset = "!";

// Removes the text up to and with the first `end` from `text`, and returns it without `end`.
std::string_view TakeUntil(std::string_view& text, char end) {
  const size_t size = text.find(end);
  if (size == kNone) throw BadValue{};
  return std::exchange(text, text.substr(size + 1)).substr(0, size);
}

template <typename T>
T SavedNumber(std::string_view text, auto... base) {
  T number{};
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, number, base...);
  if (error != std::errc() || end != last) throw BadValue{};
  return number;
}

// Turns each type of member into text and back. Decode() throws BadValue.
struct SettingCodec {
  template <typename T>
  static std::string Encode(const T& value) {
    if constexpr (std::is_enum_v<T>) {
      return std::string(ConfigName(value));
    } else {
      return fmt::format("{}", value);
    }
  }
  template <typename T>
  void Decode(std::string_view text, T& value) const {
    if constexpr (std::is_enum_v<T>) {
      const auto found = std::ranges::find(kEnumNames<T>, text);
      if (found == kEnumNames<T>.end()) throw BadValue{};
      value = static_cast<T>(found - kEnumNames<T>.begin());
    } else if constexpr (std::is_same_v<T, bool>) {
      if (text != "true" && text != "false") throw BadValue{};
      value = text == "true";
    } else {
      value = SavedNumber<T>(text);
    }
  }

  static std::string Encode(Duration value) {
    return value == kOff ? "off" : Encode(std::chrono::nanoseconds(value).count());
  }
  void Decode(std::string_view text, Duration& value) const {
    value = text == "off" ? kOff : std::chrono::nanoseconds(SavedNumber<int64_t>(text));
    if (value < Duration{}) throw BadValue{};
  }

  static std::string Encode(const BytePattern& value) {
    std::string text;
    for (size_t i = 0; i < value.bytes.size(); ++i) {
      const std::string_view byte(&value.bytes[i], 1);
      if (value.any[i]) text += kAnyByte;
      text += IsWord(byte, "-._/:") ? std::string(byte)
                                    : fmt::format("%{:02X}", static_cast<uint8_t>(byte[0]));
    }
    return text;
  }
  void Decode(std::string_view text, BytePattern& value) const {
    while (!text.empty()) {
      value.any.push_back(text[0] == kAnyByte);
      if (value.any.back()) text.remove_prefix(1);
      const size_t size = text.starts_with('%') ? 3 : 1;
      if (text.size() < size) throw BadValue{};
      value.bytes +=
          size == 1 ? text[0] : static_cast<char>(SavedNumber<uint8_t>(text.substr(1, 2), 16));
      text.remove_prefix(size);
    }
  }

  static std::string Encode(const std::string& value) { return Encode(Literal(value)); }
  void Decode(std::string_view text, std::string& value) const {
    value = Decoded<BytePattern>(text).bytes;
  }

  static std::string Encode(const HostPort& value) {
    return Encode(value.host) + kPartEnd + Encode(value.port);
  }
  void Decode(std::string_view text, HostPort& value) const {
    Decode(TakeUntil(text, kPartEnd), value.host);
    Decode(text, value.port);
  }

  static std::string Encode(const KeyPairFiles& value) {
    return Encode(value.certificate) + kPartEnd + Encode(value.key);
  }
  void Decode(std::string_view text, KeyPairFiles& value) const {
    Decode(TakeUntil(text, kPartEnd), value.certificate);
    Decode(text, value.key);
  }

  static std::string Encode(const HeartbeatRule& value) {
    return Encode(value.ping) + kPartEnd + Encode(value.pong) + kPartEnd + Encode(value.match) +
           kPartEnd + Encode(value.from) + kPartEnd + Encode(value.data) + kPartEnd;
  }
  void Decode(std::string_view text, HeartbeatRule& value) const {
    Decode(TakeUntil(text, kPartEnd), value.ping);
    Decode(TakeUntil(text, kPartEnd), value.pong);
    Decode(TakeUntil(text, kPartEnd), value.match);
    Decode(TakeUntil(text, kPartEnd), value.from);
    // A later release may add parts after this one.
    Decode(TakeUntil(text, kPartEnd), value.data);
  }

  static std::string Encode(const Cidr& value) {
    return Encode(std::string(value.network.begin(), value.network.end())) + kPartEnd +
           Encode(value.prefix_bits);
  }
  void Decode(std::string_view text, Cidr& value) const {
    const auto network = Decoded<std::string>(TakeUntil(text, kPartEnd));
    value.prefix_bits = SavedNumber<uint8_t>(text);
    if (network.size() != value.network.size() || value.prefix_bits > 128) throw BadValue{};
    std::ranges::copy(network, value.network.begin());
  }

  static std::string Encode(const ProtocolDescription* value) { return std::string(value->name); }
  void Decode(std::string_view text, const ProtocolDescription*& value) const {
    const auto found = std::ranges::find(protocols, text, &ProtocolDescription::name);
    if (found == protocols.end()) throw BadValue{};
    value = *found;
  }

  template <typename T>
  static std::string Encode(const std::vector<T>& list) {
    std::string text;
    for (const T& item : list) text += Encode(item) + kItemEnd;
    return text;
  }
  template <typename T>
  void Decode(std::string_view text, std::vector<T>& list) const {
    while (!text.empty()) list.push_back(Decoded<T>(TakeUntil(text, kItemEnd)));
  }

  template <typename T>
  static std::string Encode(const std::optional<T>& value) {
    return value ? Encode(*value) : std::string(kUnset);
  }
  template <typename T>
  void Decode(std::string_view text, std::optional<T>& value) const {
    if (text != kUnset) value = Decoded<T>(text);
  }

  template <typename T>
  [[nodiscard]] T Decoded(std::string_view text) const {
    T value{};
    Decode(text, value);
    return value;
  }

  ProtocolList protocols;
};

// Visits every member of a listener, whether or not it has a use, as `visit(key, member,
// in_range)`.
template <typename Visit>
class MemberVisitor : public KeyVisitor {
 public:
  explicit MemberVisitor(Visit visit) : visit_(std::move(visit)) {}

  template <typename T>
  void operator()(std::string_view name, T& member, const Kind<T>& kind, std::string_view,
                  const KeyOptions& = {}) {
    visit_(prefix_ + std::string(name), member, kind.in_range);
  }

  template <typename T>
  void Derived(std::string_view name, T& member) {
    (*this)(name, member, Kind<T>{}, "");
  }

  void Map(std::string_view name, std::string_view, const MapOptions& options,
           const std::function<void()>& rows) {
    if (options.on != nullptr) Derived(name, *options.on);
    if (options.is_off()) return;
    const std::string outer = std::exchange(prefix_, fmt::format("{}{}.", prefix_, name));
    rows();
    prefix_ = outer;
  }

 private:
  Visit visit_;
  std::string prefix_;
};

}  // namespace
}  // namespace idlegate::config

namespace idlegate {

ListenerSettings SaveListener(ListenerConfig listener) {
  ListenerSettings settings;
  config::MemberVisitor saver([&](const std::string& key, const auto& member, const auto&) {
    settings.emplace_back(key, config::SettingCodec::Encode(member));
  });
  config::ListenerKeys(saver, listener, {});
  return settings;
}

ListenerConfig RestoreListener(const ListenerSettings& settings, ProtocolList protocols) {
  const std::map<std::string_view, std::string_view> saved(settings.begin(), settings.end());
  config::MemberVisitor restorer([&]<typename T>(const std::string& key, T& member,
                                                 const auto& in_range) {
    const auto found = saved.find(key);
    if (found == saved.end()) return;
    try {
      T value = config::SettingCodec{protocols}.Decoded<T>(found->second);
      // A member with no use keeps its initial value, which may be out of range.
      if (!in_range(value) && value != member) throw config::BadValue{};
      member = std::move(value);
    } catch (const config::BadValue&) {
      throw std::runtime_error("a listener's " + key + " has a value that this release cannot use");
    }
  });
  ListenerConfig listener;
  config::ListenerKeys(restorer, listener, protocols);
  if (listener.protocol == &config::kUnknownProtocol) {
    throw std::runtime_error("a listener has no protocol");
  }
  return listener;
}

}  // namespace idlegate

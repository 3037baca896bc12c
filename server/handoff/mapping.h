// Maps C++ values to the messages of handoff.proto and back. Each type has one
// `Map(Mapper&, Wire&, Value&)` for both directions, which moves from its source.
#pragma once

#include <algorithm>
#include <climits>
#include <concepts>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "handoff.pb.h"
#include "server/handoff/messages.h"

// Maps one field, inside a Map() whose first parameters are `mapper` and `wire`. A value that is
// empty is not written, and a missing `optional` field leaves the value as it is.
#define FIELD(name, value)                                                \
  [&mapper](auto& parent, auto&& field) -> void {                         \
    if constexpr (requires { parent.has_##name(); }) {                    \
      if (mapper.reading ? !parent.has_##name() : IsEmpty(field)) return; \
    }                                                                     \
    if constexpr (requires { parent.mutable_##name(); }) {                \
      Map(mapper, *parent.mutable_##name(), field);                       \
    } else {                                                              \
      auto scalar = parent.name();                                        \
      Map(mapper, scalar, field);                                         \
      parent.set_##name(scalar);                                          \
    }                                                                     \
  }(wire, value)

// FIELD() for a bit-field that can hold every value of its type. No reference binds to one.
#define BIT_FIELD(name, value) \
  do {                         \
    auto whole = value;        \
    FIELD(name, whole);        \
    (value) = whole;           \
  } while (false)

namespace idlegate::handoff {

using ListenerPtr = std::shared_ptr<const ListenerConfig>;

// A sound value that only a later release knows.
class UnknownValue : public Error {
 public:
  explicit UnknownValue(const std::string& what) : Error(what + " is unknown to this release") {}
  explicit UnknownValue(const std::exception& cause) : Error(cause.what()) {}
};

// What the fields of one frame share.
struct Mapper {
  // Adds `listener` to the table if it is new.
  uint32_t PlaceOf(const ListenerPtr& listener);
  // Protobuf frees its strings as they are. Call this once a message is written or mapped.
  void WipeSecrets();

  bool reading = false;
  std::vector<int> descriptors;  // Reading sets each to -1 as a field takes it.
  std::vector<ListenerPtr> listeners;
  std::vector<std::shared_ptr<const SharedBytes>> shared_read;
  std::map<const SharedBytes*, uint32_t> shared_written;
  std::vector<std::string*> secrets;  // The fields of the message at hand that hold keys.
  std::map<const ListenerConfig*, uint32_t> listener_places;  // While writing.
};

// These mark a value whose type does not say how it travels.
struct Descriptor {
  int& fd;
};
// The event hub adds to its times, so they stay far from overflow.
struct BoundedTime {
  TimePoint& time;
};

bool IsEmpty(const auto& value) {
  if constexpr (requires { *value; }) return !value;
  return false;
}
inline bool IsEmpty(const std::string& text) { return text.empty(); }
inline bool IsEmpty(const SecretBytes& secret) { return secret.empty(); }
inline bool IsEmpty(const Identity& identity) { return identity.empty(); }
inline bool IsEmpty(const Stamp& stamp) { return !stamp.set(); }
inline bool IsEmpty(const SavedState& saved) { return saved.empty(); }
inline bool IsEmpty(const Descriptor& descriptor) { return descriptor.fd < 0; }

template <std::integral Wire, std::integral Value>
void Map(Mapper& mapper, Wire& wire, Value& value) {
  static_assert(sizeof(Wire) >= sizeof(Value) && std::is_signed_v<Wire> == std::is_signed_v<Value>);
  if (!mapper.reading) wire = value;
  value = static_cast<Value>(wire);
  Require(value == wire, "a value is out of range");
}

inline void Map(Mapper&, std::string& wire, std::string& text) { wire.swap(text); }

inline void Map(Mapper& mapper, int64_t& wire, Duration& span) {
  if (!mapper.reading) wire = std::chrono::nanoseconds(span).count();
  span = std::chrono::nanoseconds(wire);
}

inline void Map(Mapper& mapper, int64_t& wire, TimePoint& time) {
  if (!mapper.reading) wire = std::chrono::nanoseconds(time.time_since_epoch()).count();
  time = TimePoint(std::chrono::nanoseconds(wire));
}

void Map(Mapper& mapper, int64_t& wire, BoundedTime bounded);
void Map(Mapper& mapper, uint32_t& wire, Descriptor descriptor);
void Map(Mapper& mapper, uint32_t& wire, ListenerPtr& listener);
void Map(Mapper& mapper, std::string& wire, SecretBytes& secret);
void Map(Mapper& mapper, std::string& wire, Identity& identity);
void Map(Mapper& mapper, std::string& wire, CloseReason& reason);
void Map(Mapper& mapper, wire::Pair& wire, std::pair<std::string, std::string>& pair);
void Map(Mapper& mapper, wire::NamedNumber& wire, uint64_t& number);
void Map(Mapper& mapper, wire::Address& wire, Address& address);
void Map(Mapper& mapper, wire::Overrides& wire, TimeoutOverrides& overrides);
void Map(Mapper& mapper, wire::Reconnection& wire, Reconnection::State& state);
void Map(Mapper& mapper, wire::Pool& wire, PoolSnapshot& pool);
void Map(Mapper& mapper, wire::Session& wire, SessionSnapshot& snapshot);
// Takes nothing from a State's sessions, but for their listeners.
void Map(Mapper& mapper, wire::Message& wire, Message& message);

template <typename Wire, typename Enum>
void MapEnum(Mapper& mapper, const char* what, Wire& wire, Enum& value,
             std::initializer_list<std::pair<Wire, Enum>> pairs) {
  for (const auto& [number, meaning] : pairs) {
    if (mapper.reading ? number != wire : meaning != value) continue;
    wire = number;
    value = meaning;
    return;
  }
  const int number = mapper.reading ? static_cast<int>(wire) : static_cast<int>(value);
  throw UnknownValue(what + (" " + std::to_string(number)));
}

template <typename Wire, typename Value>
void Map(Mapper& mapper, Wire& wire, std::optional<Value>& value) {
  Map(mapper, wire, mapper.reading ? value.emplace(Value{}) : *value);
}

template <typename Wire, typename Value>
void Map(Mapper& mapper, Wire& wire, Lazy<Value>& value) {
  Map(mapper, wire, value.Get());
}

// Others hold the value too, so a copy of it is written.
template <typename Wire, typename Value>
void Map(Mapper& mapper, Wire& wire, std::shared_ptr<Value>& shared) {
  auto copy = mapper.reading ? std::remove_const_t<Value>() : *shared;
  Map(mapper, wire, copy);
  if (mapper.reading) shared = std::make_shared<decltype(copy)>(std::move(copy));
}

template <typename Wire, typename Sequence>
  requires requires(Sequence items) { items.emplace_back(); }
void Map(Mapper& mapper, google::protobuf::RepeatedPtrField<Wire>& wire, Sequence& items) {
  if (mapper.reading) items.resize(wire.size());
  int place = 0;
  for (auto& item : items) Map(mapper, mapper.reading ? wire[place++] : *wire.Add(), item);
}

// An entry has its key in the field `name`.
template <typename Wire, typename Value>
void Map(Mapper& mapper, google::protobuf::RepeatedPtrField<Wire>& wire,
         std::map<std::string, Value, std::less<>>& entries) {
  if (mapper.reading) {
    for (Wire& entry : wire) Map(mapper, entry, entries[entry.name()]);
    return;
  }
  for (auto& [name, value] : entries) {
    wire.Add()->set_name(name);
    Map(mapper, *wire.rbegin(), value);
  }
}

// Appends to `out`. Throws Error past protobuf's limit of 2 GB.
void Serialize(const google::protobuf::MessageLite& wire, auto& out) {
  const size_t size = wire.ByteSizeLong();
  Require(size <= INT_MAX, "a message is over 2 GB");
  out.resize(out.size() + size);
  wire.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(out.data()) + out.size() - size);
}

// Throws Error.
void Parse(std::string_view bytes, google::protobuf::MessageLite& wire);

}  // namespace idlegate::handoff

// Reads `identity`, and checks that the listener can supply the source that it names.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "config/listener.h"
#include "config/text.h"
#include "config/values.h"

namespace idlegate::config {
namespace {

using enum ProtocolKind;

constexpr int64_t kMaxOffset = IdentityConfig::kMaxFrame;

bool IsOnlyClaimed(IdentitySource source) {
  return source == IdentitySource::kQuery || source == IdentitySource::kHeader ||
         source == IdentitySource::kFirstFrame;
}

// Empty if the listener has all that its source needs.
std::string_view WhatIsLacking(const ListenerConfig& listener) {
  const ProtocolKind protocol = listener.protocol;
  switch (listener.identity.from) {
    case IdentitySource::kOff:
      return "";
    case IdentitySource::kCertificate:
      return listener.tls && !listener.tls->client_ca.empty() ? "" : "tls.client_ca";
    case IdentitySource::kClientId:
      return MayBe(protocol, kMqtt) ? "" : "protocol: mqtt";
    case IdentitySource::kAuth:
      return listener.auth ? "" : "auth.url";
    case IdentitySource::kResponseHeader:
      if (!listener.relayed()) return "an upstream";
      [[fallthrough]];
    case IdentitySource::kQuery:
    case IdentitySource::kHeader:
      return MayBe(protocol, kWebSocket) ? "" : "protocol: websocket";
    case IdentitySource::kFirstFrame:
      return protocol == kWebSocket || protocol == kMqtt ? "protocol: raw, line or length" : "";
  }
  return "";
}

void ReadName(Section& section, IdentityConfig& identity) {
  const std::string& name = identity.name;
  if (!section.Require("name", identity.name, AsText, "which header or query parameter holds it")) {
    return;
  }
  const std::string lower = Lower(name);
  if (identity.from == IdentitySource::kQuery) {
    if (name.find_first_of("?&=") != kNone) {
      section.Report("name", "takes the parameter's name alone, with no ?, & or =");
    }
  } else if (!IsWord(name, "!#$%&'*+-.^_`|~")) {
    section.Report("name", Quoted(name) + " is not the name of an HTTP header");
  } else if (identity.from == IdentitySource::kResponseHeader &&
             (lower == "upgrade" || lower == "connection" || lower.starts_with("sec-websocket-"))) {
    section.Report("name", "the gateway removes this header, and the client's upgrade needs it");
  }
}

// A line's frame stops short of its delimiter, and a raw one of any CR or LF.
bool CanBeInFrame(const std::string& bytes, const ListenerConfig& listener) {
  const std::string& delimiter = listener.line_delimiter;
  if (listener.protocol == kRaw) return bytes.find_first_of("\r\n") == kNone;
  return listener.protocol != kLine || bytes.find(delimiter.empty() ? "\n" : delimiter) == kNone;
}

void CheckNameCanBeCut(Section& section, const ListenerConfig& listener) {
  const IdentityConfig& identity = listener.identity;
  const LengthConfig& length = listener.length;
  for (const auto& [key, bytes] :
       {std::pair("prefix", identity.prefix), std::pair("separator", identity.separator)}) {
    if (!CanBeInFrame(bytes, listener)) section.Report(key, "holds what ends the first frame");
  }
  const auto header =
      static_cast<int64_t>(listener.protocol == kLength ? length.offset + length.size : 0);
  const int64_t room =
      header == 0 ? kMaxOffset : std::min(kMaxOffset, header + LargestBody(length));
  const auto end = static_cast<int64_t>(identity.offset + identity.size);
  const auto past_the_frame = [&](std::string_view key) {
    section.Report(
        key, fmt::format("puts the name past the first frame, of which at most {} bytes are read",
                         room));
  };
  if (end > room) past_the_frame("size");
  if (!identity.prefix.empty() && header + std::ssize(identity.prefix) >= room)
    past_the_frame("prefix");
  if (identity.size != 0 && identity.encoding == IdentityEncoding::kText &&
      std::cmp_less(identity.offset, header) && std::cmp_greater(end, length.offset)) {
    section.Report("offset", fmt::format("puts the length field in the name; it counts from the "
                                         "frame's first byte, and the message starts at {}",
                                         header));
  }
}

void ReadPlaceInFrame(Section& section, IdentityConfig& identity) {
  const bool by_prefix = section.Has("prefix");
  const bool by_field = section.Has("separator") || section.Has("field");
  const bool by_offset = section.Has("offset") || section.Has("size") || section.Has("encoding");
  if (by_prefix + by_field + by_offset > 1) {
    section.Report("from", "give only one of: prefix; separator and field; offset and size");
  }
  section.Read("prefix", identity.prefix, AsBytes);
  if (by_field) {
    section.Require("separator", identity.separator, AsSeparator, "what stands between the fields");
    section.Require(
        "field", identity.field, [](const Value& value) { return AsCount<1, 256>(value) - 1; },
        "which field holds the identity, counted from 1");
  }
  if (by_offset) {
    section.Read("offset", identity.offset, AsCount<0, kMaxOffset>);
    section.Require("size", identity.size, AsCount<1, IdentityConfig::kMaxSize>,
                    "how many bytes hold the identity");
    section.Read("encoding", identity.encoding, AsEnum<IdentityEncoding>);
    if (identity.encoding != IdentityEncoding::kText &&
        identity.size * 2 > IdentityConfig::kMaxSize) {
      section.Report("size", "is over 128, and an identity holds at most 256 digits");
    }
  }
}

void ReadTrust(Section& section, ListenerConfig& listener) {
  IdentityConfig& identity = listener.identity;
  section.Read("trust_client", identity.trust_client, AsBool);
  if (!IsOnlyClaimed(identity.from)) {
    if (identity.trust_client)
      section.Report("trust_client", "has no use: this source is vouched for");
  } else if (!identity.trust_client && !listener.auth) {
    section.Report("from", fmt::format("{} is only what the client claims; add auth to check it, "
                                       "or trust_client: true",
                                       ConfigName(identity.from)));
  }
}

std::string AsNamespace(const Value& value) {
  if (value.Text().empty() || value.IsOff()) return "";
  std::string prefix = AsText(value);
  if (prefix.size() > 64) throw BadValue{"is longer than 64 bytes"};
  return prefix;
}

}  // namespace

void ReadIdentity(Section& section, ListenerConfig& listener) {
  IdentityConfig& identity = listener.identity;
  const bool has_source = section.Require("from", identity.from, AsEnum<IdentitySource>,
                                          "say where a client's identity comes from");
  const IdentitySource from = identity.from;
  // With no source to judge them by, the other keys are let through.
  const auto refuse = [&](std::initializer_list<std::string_view> keys) {
    for (const std::string_view key : keys) {
      if (section.Has(key) && has_source) {
        section.Refuse(key, fmt::format("has no use with from: {}", ConfigName(from)));
      }
    }
  };

  if (const std::string_view lacking = WhatIsLacking(listener); !lacking.empty()) {
    section.Report("from", fmt::format("{} needs {}", ConfigName(from), lacking));
  }
  if (from == IdentitySource::kQuery || from == IdentitySource::kHeader ||
      from == IdentitySource::kResponseHeader) {
    ReadName(section, identity);
  } else {
    refuse({"name"});
  }
  if (from == IdentitySource::kFirstFrame) {
    ReadPlaceInFrame(section, identity);
    CheckNameCanBeCut(section, listener);
  } else {
    refuse({"prefix", "separator", "field", "offset", "size", "encoding"});
  }
  if (from == IdentitySource::kOff) {
    refuse({"trust_client", "duplicates", "offline_grace", "namespace"});
    return;
  }
  ReadTrust(section, listener);
  section.Read("duplicates", identity.duplicates, AsEnum<Duplicates>);
  section.Read("offline_grace", identity.offline_grace, AsDelay);
  section.Read("namespace", identity.name_space, AsNamespace);
}

}  // namespace idlegate::config

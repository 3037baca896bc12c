// Reads `identity`, and checks that the listener can supply the source that it names.
#include <fmt/core.h>

#include "config/listener.h"
#include "config/text.h"
#include "config/values.h"

namespace idlegate::config {
namespace {

using enum ProtocolKind;

constexpr int64_t kMaxOffset = 4096;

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
  if (section.Require("name", identity.name, AsText, "which header or query parameter holds it") &&
      identity.from != IdentitySource::kQuery && !IsWord(identity.name, "!#$%&'*+-.^_`|~")) {
    section.Report("name", Quoted(identity.name) + " is not the name of an HTTP header");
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
    section.Require("separator", identity.separator, AsBytes, "what stands between the fields");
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
  if (value.Text().empty()) return "";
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

// The rules of `identity`: the listener must be able to supply the source that it names.
#include <fmt/core.h>

#include <algorithm>

#include "config/listener.h"
#include "config/regex.h"
#include "config/text.h"

namespace idlegate::config {
namespace {

bool IsOnlyClaimed(IdentitySource source) {
  return source == IdentitySource::kQuery || source == IdentitySource::kHeader ||
         source == IdentitySource::kFirstFrame || source == IdentitySource::kPath;
}

// Empty if the listener has all that its source needs.
std::string WhatIsLacking(const ListenerConfig& listener, ProtocolList protocols) {
  const IdentitySource from = listener.identity.from;
  if (from == IdentitySource::kCertificate) {
    return listener.tls && !listener.tls->client_ca.empty() ? "" : "tls.client_ca";
  }
  if (from == IdentitySource::kAuth) return listener.auth ? "" : "auth.url";
  if (from == IdentitySource::kResponseHeader && !listener.relayed()) return "an upstream";
  const auto has_source = [&](const ProtocolDescription* protocol) {
    return std::ranges::count(protocol->identity_sources, from) != 0;
  };
  if (listener.protocol == &kUnknownProtocol || has_source(listener.protocol)) return "";
  std::vector<const ProtocolDescription*> able;
  std::ranges::copy_if(protocols, std::back_inserter(able), has_source);
  return "protocol: " + ProtocolNames(able);
}

bool IsHeaderName(std::string_view name) { return IsWord(name, "!#$%&'*+-.^_`|~"); }

void CheckSendHeader(const Section& section, const ListenerConfig& listener) {
  if (listener.identity.from == IdentitySource::kResponseHeader) {
    throw BadValue{"has no use with from: response_header, where the upstream gives the name"};
  }
  if (!MayAddHeader(listener.identity.send_header)) {
    throw BadValue{"is not the name of a header that the gateway may set"};
  }
  if (!listener.relayed()) section.Report("send_header", "has no use without an upstream");
  if (!listener.protocol->opens_with_http && listener.protocol != &kUnknownProtocol) {
    section.Report("send_header", NoUseUnless(false, *listener.protocol));
  }
}

void CheckFieldName(const Section& section, const IdentityConfig& identity) {
  const std::string& name = identity.name;
  const std::string lower = Lower(name);
  if (identity.from == IdentitySource::kQuery) {
    if (name.find_first_of("?&=") != kNone) {
      section.Report("name", "takes the parameter's name alone, with no ?, & or =");
    }
  } else if (!IsHeaderName(name)) {
    section.Report("name", Quoted(name) + " is not the name of an HTTP header");
  } else if (identity.from == IdentitySource::kResponseHeader &&
             (lower == "upgrade" || lower == "connection" || lower.starts_with("sec-websocket-"))) {
    section.Report("name", "the gateway removes this header, and the client's upgrade needs it");
  }
}

void CheckPlaceInFrame(const Section& section, const ListenerConfig& listener) {
  const IdentityConfig& identity = listener.identity;
  const bool by_prefix = section.Has("prefix");
  const bool by_field = section.Has("separator") || section.Has("field");
  const bool by_offset = section.Has("offset") || section.Has("size") || section.Has("encoding");
  if (by_prefix + by_field + by_offset + section.Has("regex") > 1) {
    section.Report("from", "give only one of: prefix; separator and field; offset and size; regex");
  }
  if (by_offset && !section.Has("size")) {
    section.Report("size", "missing; how many bytes hold the identity");
  }
  if (identity.encoding != IdentityEncoding::kText &&
      identity.size * 2 > IdentityConfig::kMaxSize) {
    section.Report("size", "is over 128, and an identity holds at most 256 digits");
  }
  listener.protocol->check_name(section, listener);
  CheckNameIsWithin(section, identity, 0, IdentityConfig::kMaxFrame);
}

void SettleTrust(const Section& section, ListenerConfig& listener) {
  IdentityConfig& identity = listener.identity;
  if (!IsOnlyClaimed(identity.from)) {
    // One line may serve several routes, or turn on the names of any preset.
    if (section.IsInherited("trust_client") || section.IsInherited("from"))
      identity.trust_client = false;
    if (identity.trust_client)
      section.Report("trust_client", "has no use: this source is vouched for");
  } else if (!identity.trust_client && !listener.auth) {
    section.Report("from", fmt::format("{} is only what the client claims; add auth to check it, "
                                       "or trust_client: true",
                                       ConfigName(identity.from)));
  }
}

}  // namespace

void CheckNameAvoids(const Section& section, const IdentityConfig& identity, std::string_view end) {
  const std::string cause = "holds what ends the first frame";
  if (identity.prefix.find(end) != kNone) section.Report("prefix", cause);
  if (identity.separator.find(end) != kNone) section.Report("separator", cause);
}

void CheckNameIsWithin(const Section& section, const IdentityConfig& identity, int64_t header_size,
                       int64_t room) {
  const std::string cause =
      fmt::format("puts the name past the first frame, of which at most {} bytes are read", room);
  if (static_cast<int64_t>(identity.offset + identity.size) > room) section.Report("size", cause);
  if (!identity.prefix.empty() && header_size + std::ssize(identity.prefix) >= room) {
    section.Report("prefix", cause);
  }
}

bool MayAddHeader(std::string_view name) {
  constexpr auto kFraming =
      EnumWords("connection", "content-length", "expect", "host", "keep-alive", "te", "trailer",
                "transfer-encoding", "upgrade");
  std::string plain = Lower(name);
  std::ranges::replace(plain, '_', '-');
  return IsHeaderName(name) && std::ranges::count(kFraming, plain) == 0 &&
         !plain.starts_with("sec-websocket-");
}

void SettleIdentity(const Section& section, ListenerConfig& listener, ProtocolList protocols) {
  const IdentityConfig& identity = listener.identity;
  if (identity.from == IdentitySource::kOff) return;
  section.Within("identity", [&](const Section& map) {
    if (const std::string lacking = WhatIsLacking(listener, protocols); !lacking.empty()) {
      map.Report("from", fmt::format("{} needs {}", ConfigName(identity.from), lacking));
    }
    if (!identity.name.empty()) CheckFieldName(map, identity);
    if (identity.from == IdentitySource::kFirstFrame) CheckPlaceInFrame(map, listener);
    if (!listener.protocol->takes_must_match && listener.protocol != &kUnknownProtocol) {
      map.Refuse("must_match", NoUseUnless(false, *listener.protocol));
    }
    if (!identity.regex.empty() && Regex::CountGroups(identity.regex) == 0) {
      map.Report("regex", "has no group; put the name in parentheses");
    }
    if (map.IsInherited("send_header") &&
        !(listener.protocol->opens_with_http && listener.relayed())) {
      listener.identity.send_header.clear();
    } else {
      map.CheckValue("send_header", [&] { CheckSendHeader(map, listener); });
    }
    SettleTrust(map, listener);
  });
}

}  // namespace idlegate::config

// The kinds of value and the rules of `tls` and `upstream_tls`.
#include <fmt/core.h>

#include <array>

#include "config/listener.h"

namespace idlegate::config {
namespace {

void RequireKeyPair(const Section& section) {
  if (!section.Has("certificate")) {
    section.Report("certificate", "missing; the path of a PEM certificate chain");
  }
  if (!section.Has("key")) section.Report("key", "missing; the path of the certificate's PEM key");
}

KeyPairFiles ReadKeyPair(const Value& value) {
  const Section pair(value, "{certificate: chain.pem, key: key.pem}");
  pair.CheckKeys(std::array<std::string_view, 2>{"certificate", "key"});
  RequireKeyPair(pair);
  KeyPairFiles files;
  const auto read = [&](std::string_view key, std::string& path) {
    if (const auto given = pair.Find(key)) given->Try([&](auto& it) { path = kPath.read(it); });
  };
  read("certificate", files.certificate);
  read("key", files.key);
  return files;
}

// YAML takes these for numbers, so a tool that rewrites the file may turn 1.0 into 1.
Kind<TlsVersion> VersionKind() {
  Kind<TlsVersion> kind = Word<TlsVersion>("1", TlsVersion::k10);
  kind.schema += R"(, {"enum": [1.0, 1.1, 1.2, 1.3]})";
  return kind;
}

}  // namespace

const Kind<KeyPairFiles> kKeyPairFiles{
    ReadKeyPair,
    [](const KeyPairFiles& files) {
      return fmt::format("{{certificate: {}, key: {}}}", kPath.show(files.certificate),
                         kPath.show(files.key));
    },
    R"({"type": "object", "additionalProperties": false, "required": ["certificate", "key"], )"
    R"("properties": {"certificate": {"type": "string"}, "key": {"type": "string"}}})"};

const Kind<TlsVersion> kTlsVersion = VersionKind();

void CheckTls(const Section& section) {
  if (section.Has("certificates")) {
    for (const std::string_view key : {"certificate", "key"}) {
      section.Refuse(key, "has no use with certificates; make the pair an entry of that list");
    }
  } else {
    RequireKeyPair(section);
  }
  if (!section.Has("client_ca")) section.Refuse("crl", "has no use without client_ca");
  if (!section.Has("crl") && section.Has("expired_crl")) {
    section.Report("expired_crl", "has no use without crl");
  }
}

void CheckUpstreamTls(const Section& section, const UpstreamTlsConfig& tls) {
  if (!tls.verify) section.Refuse("ca", "has no use with verify: false");
}

}  // namespace idlegate::config

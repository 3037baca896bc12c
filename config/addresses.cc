#include "config/addresses.h"

#include <fmt/core.h>

#include <algorithm>
#include <asio/ip/address.hpp>
#include <asio/ip/network_v6.hpp>
#include <optional>

#include "config/load.h"
#include "config/text.h"

namespace idlegate::config {
namespace {

constexpr int kV4MappedBits = 96;

std::optional<asio::ip::address> ParseIp(std::string_view text) {
  if (!IsWord(text, ".:")) return std::nullopt;
  asio::error_code error;
  const auto ip = asio::ip::make_address(std::string(text), error);
  return error ? std::nullopt : std::optional(ip);
}

std::optional<int64_t> ParseNumber(std::string_view text, int64_t max) {
  if (text.empty() || text.find_first_not_of(kDigits) != kNone) return std::nullopt;
  return Scale(text, 1, max);
}

// One spelling for each address, so that equal ones compare equal.
std::string ParseHost(std::string_view host) {
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  const auto ip = ParseIp(bracketed ? host.substr(1, host.size() - 2) : host);
  if (ip && ip->is_v6() == bracketed) return ip->to_string();
  if (ip && !bracketed) throw BadValue{"write an IPv6 address in brackets: \"[::1]:7000\""};
  // A resolver would read 10.1 or 010.0.0.1 as some address, but seldom the one that was meant.
  if (!IsWord(host, "._-") || host.size() > 253 || host.find_first_not_of("0123456789.") == kNone) {
    throw BadValue{Quoted(host) + " is neither an IP address nor a host name"};
  }
  return Lower(host);
}

// The parts of a URL, as views into it.
struct Url {
  explicit Url(std::string_view text) {
    const size_t slashes = text.find("://");
    if (slashes == kNone) return;
    scheme = text.substr(0, slashes);
    text.remove_prefix(slashes + 3);
    host = text.substr(0, text.find_first_of("/?#"));
    rest = text.substr(host.size());
    if (const size_t at = host.rfind('@'); at != kNone) {
      credentials = host.substr(0, at);
      host.remove_prefix(at + 1);
    }
  }

  std::string_view scheme;
  std::string_view credentials;
  std::string_view host;  // With its port.
  std::string_view rest;
};

bool IsHostWithOptionalPort(std::string_view text) {
  const size_t colon = text.ends_with(']') ? kNone : text.rfind(':');
  if (colon != kNone && ParseNumber(text.substr(colon + 1), UINT16_MAX).value_or(0) == 0) {
    return false;
  }
  const std::string_view host = text.substr(0, colon);
  return host.starts_with('[') ? host.ends_with(']') && ParseIp(host.substr(1, host.size() - 2))
                               : IsWord(host, "._-");
}

// The message leaves the URL out, since it may hold a password.
std::string AsUrl(const Value& value, std::initializer_list<std::string_view> schemes,
                  std::string_view example) {
  const std::string text(Trim(kText.read(value)));
  const Url url(text);
  const std::string scheme = Lower(url.scheme);
  if (std::ranges::find(schemes, scheme) == schemes.end() || !IsHostWithOptionalPort(url.host) ||
      text.find(' ') != kNone) {
    throw BadValue{fmt::format(
        "is not a URL such as {}; percent-encode a space, or a / ? # in a password", example)};
  }
  return scheme + text.substr(scheme.size());
}

HostPort AsListenAddress(const Value& value) {
  const std::string text(Trim(value.Text()));
  const size_t colon = text.rfind(':');
  if (text.find("://") != kNone) throw BadValue{"takes host:port, not a URL"};
  if (text.find_first_of(", ") != kNone) {
    throw BadValue{Quoted(text) + " is not one host:port; a list is written [a:9000, b:9000]"};
  }
  if (colon == kNone || colon == 0 || text.ends_with(']')) {
    throw BadValue{Quoted(text) + " needs a host and a port, as in 127.0.0.1:7000"};
  }
  const auto port = ParseNumber(text.substr(colon + 1), UINT16_MAX);
  if (!port) throw BadValue{Quoted(text.substr(colon + 1)) + " is not a port from 0 to 65535"};
  return {ParseHost(text.substr(0, colon)), static_cast<uint16_t>(*port)};
}

HostPort AsUpstreamAddress(const Value& value) {
  HostPort address = AsListenAddress(value);
  if (address.port == 0) throw BadValue{"port 0 cannot be connected to"};
  return address;
}

Cidr AsCidr(const Value& value) {
  const std::string text(Trim(value.Text()));
  const size_t slash = text.find('/');
  const auto ip = ParseIp(text.substr(0, slash));
  const int implied = ip && ip->is_v4() ? kV4MappedBits : 0;
  const auto bits =
      slash == kNone ? 128 - implied : ParseNumber(text.substr(slash + 1), 128 - implied);
  if (!ip || !bits) {
    throw BadValue{Quoted(text) + " is not a network such as 10.0.0.0/8 or fd00::/8"};
  }
  const auto v6 =
      ip->is_v4() ? asio::ip::make_address_v6(asio::ip::v4_mapped, ip->to_v4()) : ip->to_v6();
  const asio::ip::network_v6 network(v6, static_cast<unsigned short>(implied + *bits));
  const Cidr cidr{network.network().to_bytes(), network.prefix_length()};
  if (network.network() != v6) {
    throw BadValue{fmt::format("{} has bits set past its prefix; write {} or {}", Quoted(text),
                               FormatCidr(cidr), ip->to_string())};
  }
  return cidr;
}

std::string AsHttpUrl(const Value& value) {
  return AsUrl(value, {"http", "https"}, "https://example.com/path");
}

std::string AsRedisUrl(const Value& value) {
  std::string text = AsUrl(value, {"redis", "rediss"}, "redis://:password@127.0.0.1:6379/0");
  const Url url(text);
  if (!url.credentials.empty() && url.credentials.find(':') == kNone) {
    throw BadValue{"has a user but no password; a password alone is written redis://:password@"};
  }
  if (url.rest.size() > 1 && (url.rest[0] != '/' || !ParseNumber(url.rest.substr(1), INT32_MAX))) {
    throw BadValue{"may have only the number of a database after the host, as in /0"};
  }
  return text;
}

std::string AsOrigin(const Value& value) {
  // YAML reads a bare null as no value, but it is what a sandboxed page sends.
  if (value.is_null()) {
    throw BadValue{"has no value; the origin null needs quotes"};
  }
  const std::string text(Trim(kText.read(value)));
  const Url url(text);
  std::string origin = CanonicalOrigin(text);
  if (text.find(',') != kNone || url.host.find(' ') != kNone) {
    throw BadValue{Quoted(text) + " is not one origin; a list is written [https://a, https://b]"};
  }
  if (IsOff(text) || origin == "any" || origin == "all" || origin == "true") {
    throw BadValue{Quoted(text) + " is not an origin; write \"*\" to admit any"};
  }
  if (text != "*" && text.find('*') != kNone) {
    throw BadValue{Quoted(text) + " has a wildcard; list each origin, or \"*\" for any"};
  }
  if (url.rest.size() > 1 || !url.credentials.empty()) {
    throw BadValue{"an origin has no path or user; write " + Quoted(origin)};
  }
  return origin;
}

std::string AsServerName(const Value& value) {
  std::string name = kText.read(value);
  if (IsOff(name)) throw BadValue{"cannot be off; leave the key out to use the upstream's host"};
  if (!ParseIp(name) && (!IsWord(name, "._-") || name.size() > 253)) {
    throw BadValue{Quoted(name) + " is not a host name or an IP address, with no port"};
  }
  return name;
}

std::string ShowAddress(const HostPort& address) { return ShowText(FormatHostPort(address)); }

std::string ShowUrl(const std::string& url) { return ShowText(MaskUrl(url)); }

}  // namespace

const Kind<HostPort> kListenAddress{AsListenAddress, ShowAddress,
                                    PatternSchema(R"(^([\w.-]+|\[[\da-fA-F:.]+\]):\d{1,5}$)")};
const Kind<HostPort> kUpstreamAddress{AsUpstreamAddress, ShowAddress, kListenAddress.schema};
const Kind<Cidr> kNetwork{
    AsCidr, [](const Cidr& cidr) { return ShowText(FormatCidr(cidr)); },
    PatternSchema(R"(^(\d+(\.\d+){3}|[\da-fA-F]*:[\da-fA-F:.]+)(/\d{1,3})?$)")};
const Kind<std::string> kHttpUrl{AsHttpUrl, ShowUrl, PatternSchema("^https?://")};
const Kind<std::string> kRedisUrl{AsRedisUrl, ShowUrl, PatternSchema("^rediss?://")};
const Kind<std::string> kUrlPath{[](const Value& value) { return kText.read(value); }, ShowText,
                                 PatternSchema("^/")};
const Kind<std::string> kOrigin{AsOrigin, ShowText, kTextSchema};
const Kind<std::string> kServerName{AsServerName, ShowText, kTextSchema};

std::string FormatCidr(const Cidr& cidr) {
  const asio::ip::address_v6 v6(cidr.network);
  if (!v6.is_v4_mapped()) return fmt::format("{}/{}", v6.to_string(), cidr.prefix_bits);
  return fmt::format("{}/{}", asio::ip::make_address_v4(asio::ip::v4_mapped, v6).to_string(),
                     cidr.prefix_bits - kV4MappedBits);
}

bool Contains(const Cidr& outer, const Cidr& inner) {
  const asio::ip::network_v6 widened(asio::ip::address_v6(inner.network),
                                     static_cast<unsigned short>(outer.prefix_bits));
  return outer.prefix_bits <= inner.prefix_bits && widened.network().to_bytes() == outer.network;
}

}  // namespace idlegate::config

namespace idlegate {

std::string FormatHostPort(const HostPort& address) {
  return address.host.find(':') == std::string::npos
             ? fmt::format("{}:{}", address.host, address.port)
             : fmt::format("[{}]:{}", address.host, address.port);
}

std::string CanonicalOrigin(std::string_view origin) {
  std::string lower = config::Lower(origin);
  const config::Url url(lower);
  if (url.scheme.empty()) return lower;
  std::string_view host = url.host;
  if (url.scheme == "http" && host.ends_with(":80")) host.remove_suffix(3);
  if (url.scheme == "https" && host.ends_with(":443")) host.remove_suffix(4);
  return fmt::format("{}://{}", url.scheme, host);
}

std::string MaskUrl(std::string_view url) {
  const config::Url parts(url);
  std::string masked = fmt::format("{}://", parts.scheme);
  if (!parts.credentials.empty()) {
    // With no colon, the name is itself the secret.
    const std::string_view user = parts.credentials.substr(0, parts.credentials.find(':') + 1);
    masked += fmt::format("{}***@", user);
  }
  const size_t query = parts.rest.find('?');
  return fmt::format("{}{}{}{}", masked, parts.host, parts.rest.substr(0, query),
                     query == std::string_view::npos ? "" : "?***");
}

}  // namespace idlegate

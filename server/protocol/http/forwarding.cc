#include "server/protocol/http/forwarding.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <span>

namespace idlegate {
namespace {

constexpr std::string_view kForwarded = "Forwarded";
constexpr std::string_view kForwardedFor = "X-Forwarded-For";
constexpr std::string_view kForwardedProto = "X-Forwarded-Proto";
constexpr std::string_view kRealIp = "X-Real-IP";

constexpr auto kForwardingPrefixes = std::to_array<std::string_view>(
    {"forwarded", "x-forwarded", "x-original-", "x-real-", "cf-connecting-", "cloudfront-viewer-"});

constexpr auto kForwardingSuffixes =
    std::to_array<std::string_view>({"client-ip", "clientip", "client-port", "forwarded-for",
                                     "forwarded-proto", "remote-addr", "remote-ip", "remote-port"});

constexpr auto kForwardingNames = std::to_array<std::string_view>(
    {"ali-cdn-real-ip", "cf-pseudo-ipv4", "cf-visitor", "do-connecting-ip", "fastly-ssl",
     "front-end-https", "wl-proxy-ssl", "x-appengine-user-ip", "x-arr-ssl", "x-azure-socketip",
     "x-envoy-external-address", "x-envoy-internal", "x-host", "x-originating-ip", "x-proxyuser-ip",
     "x-scheme", "x-url-scheme"});

// Some load balancers add a port, as in "192.0.2.1:4711" or "[2001:db8::1]:4711".
std::optional<Address> ParseHop(std::string_view hop) {
  if (hop.starts_with('[')) return Address::Parse(hop.substr(1, hop.find(']') - 1));
  const size_t colon = hop.find(':');
  return Address::Parse(colon == hop.rfind(':') ? hop.substr(0, colon) : hop);
}

// Each trusted hop vouches for the entry before its own. Anyone may have written the rest.
std::optional<Address> ForwardedAddress(const HttpHead& request, const Address& peer,
                                        std::span<const Cidr> trusted) {
  std::optional<Address> address;
  for (auto hops = request.List(kForwardedFor); !hops.empty(); hops.pop_back()) {
    if (!address.value_or(peer).In(trusted)) break;
    const std::optional<Address> hop = ParseHop(hops.back());
    if (!hop) break;
    address = hop;
  }
  return address;
}

// A load balancer spells its headers with hyphens, so any other spelling came from the client.
// X-Forwarded-For never passes, since the gateway writes its own.
bool MayPassFromLoadBalancer(std::string_view name) {
  const std::string lower = AsciiLower(name);
  return lower == PlainHeaderName(name) && lower != AsciiLower(kForwardedFor);
}

}  // namespace

std::string PlainHeaderName(std::string_view name) {
  std::string plain = AsciiLower(name);
  std::ranges::replace_if(plain, [](unsigned char c) { return std::isalnum(c) == 0; }, '-');
  return plain;
}

bool IsForwardingHeader(std::string_view name) {
  const std::string plain = PlainHeaderName(name);
  return std::ranges::any_of(kForwardingPrefixes, [&](auto it) { return plain.starts_with(it); }) ||
         std::ranges::any_of(kForwardingSuffixes, [&](auto it) { return plain.ends_with(it); }) ||
         std::ranges::count(kForwardingNames, plain) != 0;
}

Forwarding::Forwarding(const ListenerConfig& config, const HttpHead& request, const Address& peer)
    : address(ForwardedAddress(request, peer, config.websocket.forwarded_from)),
      kept(request.fields) {
  const bool trusted = peer.In(config.websocket.forwarded_from);
  std::erase_if(kept, [&](const HttpHead::Field& field) {
    const auto is_it = [&](std::string_view name) {
      return PlainHeaderName(name) == PlainHeaderName(field.name);
    };
    return (IsForwardingHeader(field.name) && !(trusted && MayPassFromLoadBalancer(field.name))) ||
           std::ranges::any_of(config.websocket.reserved_headers, is_it);
  });

  const auto vouched = [&](std::string_view name) { return trusted && request.Count(name) != 0; };
  const std::string ip = address.value_or(peer).IpText();
  const std::string scheme = config.tls ? "https" : "http";
  added.emplace_back(kForwardedFor, ip);
  if (!vouched(kRealIp)) added.emplace_back(kRealIp, ip);
  if (!vouched(kForwardedProto) && !vouched(kForwarded))
    added.emplace_back(kForwardedProto, scheme);
  // Some backends prefer Forwarded, where one of ours would hide the load balancer's headers.
  if (trusted) return;
  added.emplace_back(kForwarded,
                     "for=" + (peer.is_v4() ? ip : "\"[" + ip + "]\"") + ";proto=" + scheme);
}

}  // namespace idlegate

#include "server/net/address.h"

#include <netinet/in.h>

#include <algorithm>
#include <asio/ip/address.hpp>
#include <cstring>

namespace idlegate {
namespace {

constexpr size_t kV4Offset = 12;

asio::ip::address ToAsio(const IpBytes& ip) {
  const asio::ip::address_v6 v6(ip);
  if (v6.is_v4_mapped()) return asio::ip::make_address_v4(asio::ip::v4_mapped, v6);
  return v6;
}

bool Contains(const Cidr& cidr, const IpBytes& ip) {
  const int whole = cidr.prefix_bits / 8;
  const int rest = cidr.prefix_bits % 8;
  return std::equal(ip.begin(), ip.begin() + whole, cidr.network.begin()) &&
         (rest == 0 || (ip[whole] ^ cidr.network[whole]) >> (8 - rest) == 0);
}

}  // namespace

std::optional<Address> Address::Parse(std::string_view text, uint16_t port) {
  // The parser takes a C string and would stop at a NUL; a zone has no place in 16 bytes.
  if (text.find_first_of(std::string_view("\0%", 2)) != std::string_view::npos) return std::nullopt;
  asio::error_code error;
  const auto ip = asio::ip::make_address(std::string(text), error);
  if (error) return std::nullopt;
  const auto v6 =
      ip.is_v4() ? asio::ip::make_address_v6(asio::ip::v4_mapped, ip.to_v4()) : ip.to_v6();
  return Address{v6.to_bytes(), port};
}

Address Address::FromSockaddr(const sockaddr* address) {
  Address result;
  if (address->sa_family == AF_INET) {
    const auto* v4 = reinterpret_cast<const sockaddr_in*>(address);
    result.ip[kV4Offset - 2] = result.ip[kV4Offset - 1] = 0xff;
    std::memcpy(&result.ip[kV4Offset], &v4->sin_addr, sizeof v4->sin_addr);
    result.port = ntohs(v4->sin_port);
  } else if (address->sa_family == AF_INET6) {
    const auto* v6 = reinterpret_cast<const sockaddr_in6*>(address);
    std::memcpy(result.ip.data(), &v6->sin6_addr, result.ip.size());
    result.port = ntohs(v6->sin6_port);
  }
  return result;
}

unsigned Address::ToSockaddr(sockaddr_storage& out) const {
  out = {};
  if (is_v4()) {
    auto& v4 = reinterpret_cast<sockaddr_in&>(out);
    v4.sin_family = AF_INET;
    v4.sin_port = htons(port);
    std::memcpy(&v4.sin_addr, &ip[kV4Offset], sizeof v4.sin_addr);
    return sizeof v4;
  }
  auto& v6 = reinterpret_cast<sockaddr_in6&>(out);
  v6.sin6_family = AF_INET6;
  v6.sin6_port = htons(port);
  std::memcpy(&v6.sin6_addr, ip.data(), ip.size());
  return sizeof v6;
}

bool Address::is_v4() const { return asio::ip::address_v6(ip).is_v4_mapped(); }

bool Address::is_loopback() const { return ToAsio(ip).is_loopback(); }

bool Address::In(std::span<const Cidr> networks) const {
  return std::ranges::any_of(networks, [&](const Cidr& cidr) { return Contains(cidr, ip); });
}

std::string Address::IpText() const { return ToAsio(ip).to_string(); }

std::string Address::ToString() const {
  return (is_v4() ? IpText() + ":" : "[" + IpText() + "]:") + std::to_string(port);
}

}  // namespace idlegate

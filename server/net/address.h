// A compact IP address and port.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "config/config.h"

struct sockaddr;
struct sockaddr_storage;

namespace idlegate {

struct Address {
  IpBytes ip{};
  uint16_t port = 0;

  // `text` is an IPv4 or IPv6 address, without brackets.
  static std::optional<Address> Parse(std::string_view text, uint16_t port = 0);
  static Address FromSockaddr(const sockaddr* address);
  // Returns the length that it filled.
  unsigned ToSockaddr(sockaddr_storage& out) const;

  [[nodiscard]] bool is_v4() const;
  [[nodiscard]] bool is_loopback() const;
  [[nodiscard]] bool In(std::span<const Cidr> networks) const;
  [[nodiscard]] std::string IpText() const;
  // "127.0.0.1:80" or "[::1]:80".
  [[nodiscard]] std::string ToString() const;

  bool operator==(const Address&) const = default;
};

}  // namespace idlegate

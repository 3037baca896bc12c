#include "server/transport/proxy_header.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "server/net/bytes.h"
#include "server/transport/tls.h"

namespace idlegate {
namespace {

using Status = ProxyHeader::Status;

constexpr std::string_view kV1Signature = "PROXY ";
constexpr size_t kV1MaxSize = 107;

constexpr std::string_view kV2Signature{"\r\n\r\n\0\r\nQUIT\n", 12};
constexpr size_t kV2FixedSize = 16;
constexpr size_t kV2MaxSize = 16384;
constexpr uint8_t kV2Local = 0x20;
constexpr uint8_t kV2Proxy = 0x21;
constexpr uint8_t kV2Tcp4 = 0x11;
constexpr uint8_t kV2Tcp6 = 0x21;

// From section 2.2 of the specification.
enum class Extension : uint8_t {
  kAlpn = 0x01,
  kAuthority = 0x02,
  kSsl = 0x20,
  kSslVersion = 0x21,
  kSslCommonName = 0x22,
  kSslCipher = 0x23,
};
constexpr uint8_t kClientUsedTls = 0x01;
constexpr uint8_t kCertificateInConnection = 0x02;
constexpr uint8_t kCertificateInSession = 0x04;

constexpr ProxyHeader kBadHeader{.status = Status::kMalformed};

bool CouldStartWith(std::string_view input, std::string_view signature) {
  return signature.starts_with(input.substr(0, signature.size()));
}

std::optional<Address> ReadV1Address(std::string_view ip, std::string_view port_text, bool v6) {
  uint16_t port = 0;
  const char* const end = port_text.data() + port_text.size();
  const auto parsed = std::from_chars(port_text.data(), end, port);
  const std::string_view alphabet = v6 ? "0123456789abcdefABCDEF:." : "0123456789.";
  if (parsed.ec != std::errc() || parsed.ptr != end ||
      (port_text.size() > 1 && port_text.front() == '0') ||
      ip.find_first_not_of(alphabet) != std::string_view::npos ||
      (v6 && ip.find(':') == std::string_view::npos)) {
    return std::nullopt;
  }
  return Address::Parse(ip, port);
}

ProxyHeader ReadV1(std::string_view input) {
  const size_t line_feed = input.substr(0, kV1MaxSize).find('\n');
  if (line_feed == std::string_view::npos) {
    return input.size() < kV1MaxSize ? ProxyHeader{} : kBadHeader;
  }
  if (input[line_feed - 1] != '\r') return kBadHeader;
  ProxyHeader header{.status = Status::kDone, .size = line_feed + 1};

  std::string_view rest = input.substr(0, line_feed - 1).substr(kV1Signature.size());
  if (rest.starts_with("UNKNOWN")) return header;
  std::array<std::string_view, 4> words;
  for (std::string_view& word : words) {
    const size_t space = rest.find(' ');
    if (space == std::string_view::npos) return kBadHeader;
    word = rest.substr(0, space);
    rest.remove_prefix(space + 1);
  }
  const auto [family, source, destination, source_port] = words;
  if (family != "TCP4" && family != "TCP6") return kBadHeader;
  header.source = ReadV1Address(source, source_port, family == "TCP6");
  header.destination = ReadV1Address(destination, rest, family == "TCP6");
  return header.source && header.destination ? header : kBadHeader;
}

Address ReadV2Address(std::string_view ip, std::string_view port) {
  Address address{.port = static_cast<uint16_t>(ReadBigEndian(port))};
  address.ip[10] = address.ip[11] = 0xFF;  // Maps IPv4; an IPv6 address overwrites it.
  std::ranges::copy(ip, address.ip.end() - ip.size());
  return address;
}

ProxyHeader ReadV2(std::string_view input) {
  if (input.size() < kV2FixedSize) return {};
  const uint8_t command = ByteAt(input, 12);
  const uint8_t family = ByteAt(input, 13);
  const size_t size = kV2FixedSize + ReadBigEndian(input.substr(14, 2));
  if ((command != kV2Local && command != kV2Proxy) || size > kV2MaxSize) return kBadHeader;
  if (command == kV2Proxy && (family >> 4 > 3 || (family & 0xF) > 2)) return kBadHeader;
  if (input.size() < size) return {};

  ProxyHeader header{.status = Status::kDone, .size = size};
  if (command == kV2Local || (family != kV2Tcp4 && family != kV2Tcp6)) return header;
  const size_t ip = family == kV2Tcp4 ? 4 : 16;
  const std::string_view block = input.substr(kV2FixedSize, size - kV2FixedSize);
  if (block.size() < 2 * ip + 4) return kBadHeader;
  header.source = ReadV2Address(block.substr(0, ip), block.substr(2 * ip, 2));
  header.destination = ReadV2Address(block.substr(ip, ip), block.substr(2 * ip + 2, 2));
  return header;
}

std::string WriteV1(bool v4, const Address& source, const Address& destination) {
  std::string line(kV1Signature);
  line += v4 ? "TCP4 " : "TCP6 ";
  for (const Address& address : {source, destination}) {
    if (!v4 && address.is_v4()) line += "::ffff:";
    line.append(address.IpText()).append(" ");
  }
  line.append(std::to_string(source.port)).append(" ").append(std::to_string(destination.port));
  return line.append("\r\n");
}

void AppendExtension(Extension type, std::string_view value, std::string& out) {
  if (value.empty()) return;
  AppendBigEndian(static_cast<uint8_t>(type), 1, out);
  AppendBigEndian(value.size(), 2, out);
  out.append(value);
}

std::string WriteV2(bool v4, const Address& source, const Address& destination,
                    std::string_view extensions) {
  const size_t ip = v4 ? 4 : 16;
  std::string header(kV2Signature);
  AppendBigEndian(kV2Proxy, 1, header);
  AppendBigEndian(v4 ? kV2Tcp4 : kV2Tcp6, 1, header);
  AppendBigEndian(2 * ip + 4 + extensions.size(), 2, header);
  header.append(source.ip.end() - ip, source.ip.end());
  header.append(destination.ip.end() - ip, destination.ip.end());
  AppendBigEndian(source.port, 2, header);
  AppendBigEndian(destination.port, 2, header);
  return header.append(extensions);
}

}  // namespace

ProxyHeader ReadProxyHeader(std::string_view input) {
  if (CouldStartWith(input, kV1Signature)) return ReadV1(input);
  return CouldStartWith(input, kV2Signature) ? ReadV2(input) : kBadHeader;
}

std::string TlsExtensions(const TlsPeer& client) {
  uint8_t flags = kClientUsedTls;
  if (client.has_certificate) flags |= kCertificateInSession;
  if (client.has_certificate && !client.resumed) flags |= kCertificateInConnection;
  std::string ssl;
  AppendBigEndian(flags, 1, ssl);
  AppendBigEndian(client.has_certificate ? 0 : 1, 4, ssl);  // Zero says that one was verified.
  AppendExtension(Extension::kSslVersion, client.version, ssl);
  // TLS bounds the other values. A name that was cut short could be another client's.
  if (client.certificate_name.size() <= IdentityConfig::kMaxSize) {
    AppendExtension(Extension::kSslCommonName, client.certificate_name, ssl);
  }
  AppendExtension(Extension::kSslCipher, client.cipher, ssl);

  std::string extensions;
  AppendExtension(Extension::kAlpn, client.alpn, extensions);
  AppendExtension(Extension::kAuthority, client.server_name, extensions);
  AppendExtension(Extension::kSsl, ssl, extensions);
  return extensions;
}

std::string WriteProxyHeader(ProxyVersion version, const Address& source,
                             const Address& destination, std::string_view extensions) {
  if (version == ProxyVersion::kOff) return {};
  const bool v4 = source.is_v4() && destination.is_v4();
  return version == ProxyVersion::kV1 ? WriteV1(v4, source, destination)
                                      : WriteV2(v4, source, destination, extensions);
}

}  // namespace idlegate

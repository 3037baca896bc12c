#include "server/transport/proxy_header.h"

#include "tests/protocol/any_split.h"

namespace idlegate::testing {
namespace {

std::string V2(std::string_view hex) { return Hex("0d0a0d0a000d0a515549540a") + Hex(hex); }

// Every shorter input must be undecided, and what follows the header must not matter.
std::string Endpoints(const std::string& header) {
  for (size_t size = 0; size < header.size(); ++size) {
    REQUIRE(ReadProxyHeader(header.substr(0, size)).status == ProxyHeader::Status::kNeedMore);
  }
  const ProxyHeader read = ReadProxyHeader(header + "\r\nrest");
  REQUIRE(read.status == ProxyHeader::Status::kDone);
  CHECK(read.size == header.size());
  return read.source ? read.source->ToString() + " " + read.destination->ToString() : "own";
}

TEST_CASE("PROXY: both versions give the addresses") {
  CHECK(Endpoints("PROXY TCP4 192.0.2.1 192.0.2.2 65535 0\r\n") == "192.0.2.1:65535 192.0.2.2:0");
  CHECK(Endpoints("PROXY TCP6 2001:DB8::1 ::1 1 2\r\n") == "[2001:db8::1]:1 [::1]:2");
  CHECK(Endpoints(V2("21 11 000c c0000201 c0000202 0001 01bb")) == "192.0.2.1:1 192.0.2.2:443");
  CHECK(Endpoints(V2("21 11 0010 c0000201 c0000202 0001 0002 04 0001 00")) ==
        "192.0.2.1:1 192.0.2.2:2");
}

TEST_CASE("PROXY: a header with no TCP addresses leaves the socket's own") {
  CHECK(Endpoints("PROXY UNKNOWN\r\n") == "own");
  CHECK(Endpoints("PROXY UNKNOWN " + std::string(91, 'f') + "\r\n") == "own");
  CHECK(Endpoints(V2("20 00 0000")) == "own");
  CHECK(Endpoints(V2("20 11 000c c0000201 c0000202 0001 0002")) == "own");
  CHECK(Endpoints(V2("21 12 000c c0000201 c0000202 0001 0002")) == "own");
}

TEST_CASE("PROXY: anything else is malformed") {
  using namespace std::string_literals;
  for (const std::string& header : {
           "G"s,
           "PROXY \r\n"s,
           "PROXY UNKNOWN\n"s,
           "PROXY UNKNOWN " + std::string(93, 'f'),
           "PROXY TCP5 192.0.2.1 192.0.2.2 1 2\r\n"s,
           "PROXY TCP4 192.0.2.1 192.0.2.2 1\r\n"s,
           "PROXY TCP4 192.0.2.1 192.0.2.2 1 2 3\r\n"s,
           "PROXY TCP4 192.0.2.1  192.0.2.2 1 2\r\n"s,
           "PROXY TCP4 192.0.2.1 192.0.2.2 01 2\r\n"s,
           "PROXY TCP4 192.0.2.1 192.0.2.2 1 65536\r\n"s,
           "PROXY TCP4 192.0.2.1\0x 192.0.2.2 1 2\r\n"s,
           "PROXY TCP4 192.0.2.256 192.0.2.2 1 2\r\n"s,
           "PROXY TCP4 ::1 ::1 1 2\r\n"s,
           "PROXY TCP6 192.0.2.1 192.0.2.2 1 2\r\n"s,
           V2("11 11 0000"),
           V2("22 11 0000"),
           V2("21 41 0000"),
           V2("21 11 0004 c0000201"),
           V2("21 11 ffff"),
       }) {
    CAPTURE(header);
    CHECK(ReadProxyHeader(header).status == ProxyHeader::Status::kMalformed);
  }
}

TEST_CASE("PROXY: what is written reads back, for any mix of families") {
  const Address v4 = *Address::Parse("192.0.2.1", 1);
  const Address v6 = *Address::Parse("2001:db8::1", 2);
  CHECK(WriteProxyHeader(ProxyVersion::kV1, v4, v4) == "PROXY TCP4 192.0.2.1 192.0.2.1 1 1\r\n");
  for (const ProxyVersion version : {ProxyVersion::kV1, ProxyVersion::kV2}) {
    for (const Address& source : {v4, v6}) {
      for (const Address& destination : {v4, v6}) {
        CHECK(Endpoints(WriteProxyHeader(version, source, destination)) ==
              source.ToString() + " " + destination.ToString());
      }
    }
  }
}

}  // namespace
}  // namespace idlegate::testing

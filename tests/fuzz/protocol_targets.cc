// Each framer must stay within its input, and find the same in a stream however that is split.
#include <algorithm>

#include "server/transport/proxy_header.h"
#include "tests/fuzz/choices.h"
#include "tests/fuzz/targets.h"
#include "tests/protocol/conversation.h"
#include "tests/protocol/websocket_samples.h"

namespace idlegate::fuzz {
namespace {

using testing::Conversation;
using testing::Hex;
using testing::Splitter;
using testing::Streams;

void Compare(const ListenerConfig& config, const Streams& streams, const Splitter& split) {
  Conversation whole(config);
  Conversation parts = whole;
  parts.restores_each_read = true;
  Require(whole.Run(streams) == parts.Run(streams, split), "the result is the same for any split");
}

ListenerConfig AnyListener(const ProtocolDescription* protocol, Choices& choices) {
  ListenerConfig config{.protocol = protocol, .messages = choices.UpTo(Messages::kEcho)};
  config.limits.max_message = 300;
  config.heartbeat.match = choices.UpTo(Match::kPattern);
  for (auto* pattern : {&config.heartbeat.ping, &config.heartbeat.pong}) {
    BytePattern& made = pattern->emplace(choices.Bytes(choices.Below(6)));
    for (const char byte : made.bytes) made.any.push_back(byte == '_');
  }
  return config;
}

void CompareFirstFrames(ListenerConfig config, Choices& choices) {
  if (choices.Flag()) {
    config.identity = {.from = IdentitySource::kFirstFrame,
                       .prefix = choices.Bytes(choices.Below(3)),
                       .separator = choices.Bytes(choices.Below(3)),
                       .field = choices.Below(3),
                       .offset = choices.Below(4),
                       .size = choices.Below(4),
                       .encoding = choices.UpTo(IdentityEncoding::kBcd)};
  }
  const Splitter split = choices.Split();
  const std::string stream = choices.Rest();
  Compare(config, {stream, stream}, split);
}

}  // namespace

void Raw(std::string_view input) {
  Choices choices(input);
  CompareFirstFrames({.protocol = FindProtocol("raw")}, choices);
}

void Line(std::string_view input) {
  Choices choices(input);
  ListenerConfig config = AnyListener(FindProtocol("line"), choices);
  config.line_delimiter = choices.Bytes(choices.Below(9));
  CompareFirstFrames(config, choices);
}

void Length(std::string_view input) {
  Choices choices(input);
  ListenerConfig config = AnyListener(FindProtocol("length"), choices);
  config.length = {.offset = choices.Below(4),
                   .size = 1 + choices.Below(8),
                   .big_endian = choices.Flag(),
                   .adjust = static_cast<int8_t>(choices.Below(256))};
  CompareFirstFrames(config, choices);
}

void WebSocket(std::string_view input) {
  Choices choices(input);
  const ListenerConfig config = AnyListener(FindProtocol("websocket"), choices);
  const Splitter split = choices.Split();
  const std::string frames = choices.Rest();
  Conversation whole = testing::Upgraded("", config);
  Conversation parts = whole;
  parts.restores_each_read = true;
  Require(whole.Read(Side::kClient, frames) == parts.Read(Side::kClient, frames, split),
          "the frames are the same for any split");
}

void Upgrade(std::string_view input) {
  Choices choices(input);
  ListenerConfig config = choices.Flag() ? testing::WebSocketServer() : testing::WebSocketRelay();
  config.websocket = {.forwarded_from = {Cidr{}}, .health_path = "/"};
  config.identity = {.from = choices.UpTo(IdentitySource::kHeader), .name = "id"};
  config.auth.emplace();
  const Splitter split = choices.Split();
  Streams streams{testing::UpgradeRequest("Origin: http://example.com\r\nid: a\r\n"
                                          "X-Forwarded-For: [::1]:1, 10.0.0.1:2\r\n",
                                          "/?id=%41"),
                  choices.Flag() ? "HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 403 No\r\n"
                                   "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nA: b\r\n\r\n"
                                 : testing::UpgradeResponse("id: b\r\n")};
  std::string& spoilt = choices.Flag() ? streams.client : streams.upstream;
  spoilt = choices.Spoil(spoilt);
  streams.upstream += choices.Rest();
  Compare(config, streams, split);
}

void Mqtt(std::string_view input) {
  Choices choices(input);
  ListenerConfig config{.protocol = FindProtocol("mqtt"),
                        .identity = {.from = IdentitySource::kClientId},
                        .auth = AuthConfig{}};
  if (choices.Flag()) config.heartbeat.upstream_interval = std::chrono::seconds(60);
  const Splitter split = choices.Split();
  Streams streams{Hex("101b 00044d515454 05 c6 000a 00 000161 00 000174 00016d 000175 000170"),
                  Hex("f000 2013 0000 10 13003c 12000162 26000161000162 2401")};
  if (choices.Flag()) streams = {Hex("100d 00044d515454 04 02 000a 000161"), Hex("20020000")};
  std::string& spoilt = choices.Flag() ? streams.client : streams.upstream;
  spoilt = choices.Spoil(spoilt);
  spoilt += choices.Rest();
  Compare(config, streams, split);
}

void Proxy(std::string_view input) {
  Choices choices(input);
  const ProxyVersion version = choices.Flag() ? ProxyVersion::kV1 : ProxyVersion::kV2;
  const Address sample = *Address::Parse(choices.Flag() ? "192.0.2.1" : "2001:db8::1", 80);
  const std::string stream = choices.Spoil(WriteProxyHeader(version, sample, sample));
  const ProxyHeader header = ReadProxyHeader(stream);

  const std::vector<char> start(stream.data(), stream.data() + choices.Below(stream.size() + 1));
  const ProxyHeader early = ReadProxyHeader({start.data(), start.size()});
  Require(early.status == ProxyHeader::Status::kNeedMore ||
              (early.status == header.status && early.source == header.source),
          "more bytes do not change a verdict");
  if (!header.source) return;
  const ProxyHeader again =
      ReadProxyHeader(WriteProxyHeader(version, *header.source, *header.destination));
  Require(again.source == header.source && again.destination == header.destination,
          "a header reads back as it was written");
}

}  // namespace idlegate::fuzz

// The framers behind the brokers' presets, heartbeat rules, and plain HTTP requests.
#include <llhttp.h>

#include "tests/fuzz/choices.h"
#include "tests/fuzz/targets.h"
#include "tests/protocol/broker_samples.h"

namespace idlegate::fuzz {
namespace {

using namespace std::string_literals;

// Where a stream is malformed, how much passed before the error depends on the split.
void CompareSplits(const testing::Conversation& fresh, const testing::Streams& streams,
                   const testing::Splitter& split) {
  testing::Conversation parts = fresh;
  parts.restores_each_read = true;
  const auto verdicts = [](testing::Transcript notes) {
    const auto is_fault = [](const std::string& it) {
      return it == "malformed" || it == "too big";
    };
    if (std::ranges::any_of(notes, is_fault)) return testing::Transcript{"a fault"};
    // A run of newlines is one heartbeat in each read.
    notes.erase(std::ranges::unique(notes).begin(), notes.end());
    return notes;
  };
  Require(
      verdicts(testing::Conversation(fresh).Run(streams)) == verdicts(parts.Run(streams, split)),
      "the result is the same for any split");
}

void Spoil(testing::Streams& streams, Choices& choices) {
  std::string& spoilt = choices.Flag() ? streams.client : streams.upstream;
  spoilt = choices.Spoil(spoilt);
}

void CheckTunnel(const testing::Conversation& fresh, testing::Streams streams, bool may_go_bare,
                 std::string_view input) {
  Choices choices(input);
  const testing::Splitter split = choices.Split();
  const size_t message_size = choices.Below(40) + (may_go_bare ? 0 : 1);
  const bool spoils_frames = choices.Flag();
  if (!spoils_frames) Spoil(streams, choices);
  if (message_size != 0) streams = testing::InWebSocket(streams, message_size);
  if (spoils_frames) Spoil(streams, choices);
  CompareSplits(fresh, streams, split);
}

testing::Conversation Relaying(const std::string& keys) {
  return testing::Conversation(testing::FromKeys("upstream: a:1, " + keys));
}

// How many requests llhttp begins to read in `stream`, also after a Connection: close.
int CountRequests(std::string_view stream) {
  llhttp_settings_t settings{};
  settings.on_message_begin = [](llhttp_t* parser) {
    return ++*static_cast<int*>(parser->data) * 0;
  };
  llhttp_t parser;
  llhttp_init(&parser, HTTP_REQUEST, &settings);
  llhttp_set_lenient_keep_alive(&parser, 1);
  int count = 0;
  parser.data = &count;
  llhttp_execute(&parser, stream.data(), stream.size());
  return count;
}

}  // namespace

void Nats(std::string_view input) {
  static const auto fresh = Relaying("preset: nats, identity: {trust_client: true}");
  Choices choices(input);
  const testing::Splitter split = choices.Split();
  testing::Streams streams{"CONNECT {\"name\":\"a\"}\r\nPING\r\nHPUB a 2 4\r\nPING\r\n",
                           "INFO {}\r\nPONG\r\nMSG a 1 0\r\n\r\n"};
  Spoil(streams, choices);
  CompareSplits(fresh, streams, split);
}

void Stomp(std::string_view input) {
  static const auto fresh = Relaying("preset: stomp, auth: {url: 'http://a/'}");
  const std::string frames = "\nSEND\ncontent-length:2\n\n\0\n\0\r\nSEND\n\na\0"s;
  CheckTunnel(fresh, {testing::kStompConnect + frames, testing::kStompConnected + frames}, true,
              input);
}

void MqttInWebSocket(std::string_view input) {
  static const auto fresh = Relaying("preset: mqtt-ws, auth: {url: 'http://a/'}");
  const std::string publish = testing::Hex("3007 000174 c000 d000");
  CheckTunnel(fresh,
              {testing::kMqttConnect + publish + testing::Hex("c000"),
               testing::kMqttConnack + publish + testing::Hex("d000")},
              false, input);
}

void Rules(std::string_view input) {
  static const auto chargers = Relaying("preset: ocpp");
  static const auto channels = Relaying("preset: phoenix");
  static const auto varint = Relaying(
      "protocol: length, timeouts: {heartbeat: 1s}, length: {magic: MG, size: varint}, "
      "heartbeat: {between_frames: zz, match: regex, ping: 'MG.P(.*)', pong: MG-$1$1}");
  Choices choices(input);
  const testing::Splitter split = choices.Split();
  if (choices.Flag()) {
    const std::string stream = choices.Spoil("MG\2PazzMG\x81\1" + std::string(129, 'z'));
    return CompareSplits(varint, {stream, stream}, split);
  }
  const bool boots = choices.Flag();
  const std::string text = choices.Spoil(boots ? R"([3, "a", {"currentTime":"1", "interval":60}])"
                                               : R"([null, "7", "phoenix", "heartbeat", {}])");
  CompareSplits(boots ? chargers : channels,
                {testing::UpgradeRequest() + (boots ? "" : testing::Masked(0x81, text)),
                 testing::UpgradeResponse() + testing::Unmasked(0x81, text)},
                split);
}

void PlainHttp(std::string_view input) {
  static const auto fresh = Relaying("protocol: websocket, websocket: {http: relay}");
  Choices choices(input);
  const testing::Splitter split = choices.Split();
  const std::string request =
      choices.Flag() ? "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n"
                     : "POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\nab";
  const std::string stream = choices.Spoil(request) + "GET /second HTTP/1.1\r\n\r\n";
  testing::Conversation talk = fresh;
  talk.restores_each_read = true;
  std::string_view body = stream;
  const Opening opening = talk.Greet(body, split);
  if (opening.status != Opening::Status::kAccepted || !talk.protocol->IsRequest(talk.state)) return;
  const testing::Transcript passed = talk.Read(Side::kClient, body, split);
  const bool has_body = !passed.empty() && passed[0].starts_with("data:");
  Require(CountRequests(opening.to_upstream + (has_body ? passed[0].substr(5) : "")) == 1,
          "the upstream gets one request");
}

}  // namespace idlegate::fuzz

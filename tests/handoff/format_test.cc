#include <doctest/doctest.h>
#include <fcntl.h>

#include <cstdlib>
#include <fstream>
#include <iterator>
#include <utility>

#include "tests/handoff/samples.h"

namespace idlegate::handoff {
namespace {

using namespace std::chrono_literals;

std::string StoredSample(int version) {
  std::ifstream file(SAMPLE_DIR "/format_v" + std::to_string(version) + ".bin", std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

Message DecodeWithDescriptors(std::string_view frame, size_t count) {
  std::vector<UniqueFd> descriptors(count);
  for (UniqueFd& fd : descriptors) fd = UniqueFd(open("/dev/null", O_RDONLY));
  return Decode(frame, descriptors);
}

std::vector<Message> DecodeAll(std::string_view bytes) {
  std::vector<Message> messages;
  while (const auto size = PeekFrame(bytes)) {
    messages.push_back(DecodeWithDescriptors(bytes.substr(0, size->bytes), size->descriptors));
    bytes.remove_prefix(size->bytes);
  }
  return messages;
}

std::string EncodeAll(std::vector<Message> messages) {
  std::string bytes;
  std::vector<int> descriptors;
  for (Message& message : messages) bytes += Encode(std::move(message), descriptors);
  return bytes;
}

TEST_CASE("this release writes the stored sample of its version") {
  const std::string written = EncodeAll(SampleMessages(0));
  if (written == StoredSample(kFormatVersion)) return;
  std::ofstream("format_written.bin", std::ios::binary) << written;
  FAIL("the format has changed: raise kFormatVersion, and store format_written.bin as its sample");
}

TEST_CASE("this release reads the stored sample of version 1") {
  std::vector<Message> messages = DecodeAll(StoredSample(1));
  REQUIRE(messages.size() == 16);

  const auto& offer = std::get<Offer>(messages[2]);
  CHECK(offer.ticket_keys == "keys");
  CHECK(offer.admin->listen == HostPort{"localhost", 7070});
  CHECK(offer.handoff_fd == offer.descriptors.at(2).get());

  const auto& state = std::get<State>(messages[4]);
  REQUIRE(state.sessions.size() == 2);
  const SessionSnapshot& session = state.sessions[0];
  CHECK(session.listener == state.sessions[1].listener);
  CHECK(session.listener->length.adjust == -3);
  CHECK(session.listener->heartbeat.ping->any == std::vector{false, true});
  CHECK(session.identity.text() == "meter-7");
  CHECK(session.state.phase == Phase::kClaiming);
  CHECK(session.state.heard.time() == TimePoint(1002s));
  CHECK(session.extra->upstream_asked == kNever);
  CHECK(Protocol::For(session.listener)->Save(session.state.framing).at(1) == 70'000);
  CHECK(session.extra->sides[Side::kClient].held == "PI");
  CHECK(session.extra->overrides->at(1) == kOff);
  CHECK(session.sockets[Side::kClient].unsent == std::string("a\0b", 3));
  CHECK(session.sockets[Side::kUpstream].fd == state.descriptors.at(1).get());
  CHECK(state.sessions[1].sockets[Side::kUpstream].fd == -1);

  CHECK(std::exchange(std::get<Hello>(messages[0]).newest_version, kFormatVersion) == 1);
  CHECK(std::exchange(std::get<Offer>(messages[2]).version, kFormatVersion) == 1);
  const bool every_field_was_read = EncodeAll(std::move(messages)) == EncodeAll(SampleMessages(0));
  CHECK(every_field_was_read);
}

TEST_CASE("a message that is cut short or goes on is refused, whether in bytes or descriptors") {
  for (Message& message : SampleMessages(0)) {
    std::vector<int> descriptors;
    const std::string frame = Encode(std::move(message), descriptors);
    const size_t count = descriptors.size();
    for (size_t size = 0; size < frame.size(); ++size) {
      CHECK_THROWS_AS(DecodeWithDescriptors(frame.substr(0, size), count), Error);
    }
    CHECK_THROWS_AS(DecodeWithDescriptors(frame + '\0', count), Error);
    CHECK_THROWS_AS(DecodeWithDescriptors(frame, count + 1), Error);
    if (count != 0) CHECK_THROWS_AS(DecodeWithDescriptors(frame, count - 1), Error);
  }
}

// Stands for a field of any type.
struct AnyField {
  template <typename Type>
  operator Type() const {
    std::abort();
  }
};

template <typename Struct, typename... Fields>
constexpr size_t FieldCount() {
  if constexpr (requires { Struct{Fields{}..., AnyField{}}; }) {
    return FieldCount<Struct, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

// A new field that the format leaves out would silently fall back to its default in a takeover.
TEST_CASE("no struct has gained a field that the format does not know") {
  CHECK(FieldCount<ListenerConfig>() == 21);
  CHECK(FieldCount<HeartbeatConfig>() == 8);
  CHECK(FieldCount<Timeouts>() == 13);  // Which are defaults comes from the new configuration.
  CHECK(FieldCount<LengthConfig>() == 4);
  CHECK(FieldCount<WebSocketConfig>() == 3);
  CHECK(FieldCount<IdentityConfig>() == 12);
  CHECK(FieldCount<LimitsConfig>() == 6);
  CHECK(FieldCount<SessionSnapshot>() == 11);
  CHECK(FieldCount<SessionSnapshot::Socket>() == 4);
  CHECK(FieldCount<SessionState>() == 23);
  CHECK(FieldCount<Link>() == 12);
  CHECK(FieldCount<SessionExtra>() == 16);  // Its header says what becomes of the other four.
  CHECK(FieldCount<SessionExtra::Side>() == 6);
  CHECK(FieldCount<OutputWatch>() == 6);
  CHECK(FieldCount<PingWait>() == 4);
  CHECK(FieldCount<Opening>() == 11);
  CHECK(FieldCount<SessionEvent>() == 11);
  CHECK(FieldCount<SessionInfo>() == 14);
  CHECK(FieldCount<SessionQuery>() == 5);
  CHECK(FieldCount<SessionCommand>() == 6);
}

}  // namespace
}  // namespace idlegate::handoff

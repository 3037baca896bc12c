#include <doctest/doctest.h>
#include <fcntl.h>

#include <cstdlib>
#include <fstream>
#include <iterator>
#include <utility>

#include "handoff.pb.h"
#include "server/handoff/event_mapping.h"
#include "tests/handoff/frames.h"
#include "tests/handoff/samples.h"

namespace idlegate::handoff {
namespace {

using namespace std::chrono_literals;

std::string Stored(const std::string& name) {
  std::ifstream file(SAMPLE_DIR "/" + name, std::ios::binary);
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

// Two lists of messages are equal if these bytes are.
std::string EncodeAll(std::vector<Message> messages, uint32_t version = kFormatVersion) {
  std::string bytes;
  for (Message& message : messages) bytes += FrameOf(std::move(message), version);
  return bytes;
}

void CheckSample(std::vector<Message>& messages) {
  REQUIRE(messages.size() == 10);

  const auto& offer = std::get<Offer>(messages[2]);
  CHECK(offer.ticket_keys.current == "keys");
  CHECK(offer.admin->listen == HostPort{"localhost", 7070});
  CHECK(offer.handoff_fd == offer.descriptors.at(2).get());

  const auto& state = std::get<State>(messages[4]);
  REQUIRE(state.sessions.size() == 2);
  const SessionSnapshot& first = state.sessions[0];
  const auto& listener = first.listener;
  const Session::State& session = first.session;
  const Transport::State& transport = first.transport;
  CHECK(listener == state.sessions[1].listener);
  CHECK(listener->length.adjust == -3);
  CHECK(listener->heartbeat.ping->any == std::vector{false, true});
  CHECK(session.id == 27);
  CHECK(Phase{session.lifecycle.phase} == Phase::kClaiming);
  CHECK(session.registration.identity.text() == "meter-7");
  CHECK(session.registration.address.port == 50312);
  CHECK(session.registration.status == Registration::Status::kClaimed);
  CHECK(session.admission->opening->headers.at(0).second == "b");
  CHECK(session.liveness.asked.time() == TimePoint(1006s));
  CHECK(session.liveness.partial_bytes == 1023);
  const Liveness::Waits& waits = *session.liveness.waits;
  CHECK(waits.delayed_ping->place == Liveness::DelayedPing::Place::kBehindFrame);
  CHECK(waits.slow_client.until == TimePoint(1012s));
  CHECK(waits.ordered_close.at == TimePoint(1014s));
  CHECK(waits.ordered_close.reason == CloseReason::kShed);
  CHECK(waits.overrides->at(1) == kOff);
  CHECK(first.framing == SavedState{{1, 70'000}, {2, 5}});
  CHECK(session.relay.bytes_out == uint64_t{1} << 40);
  CHECK(session.relay.buffers->sides[Side::kClient].held == "PI");
  CHECK(session.relay.buffers->message == "half a mess");
  CHECK(transport.sides[Side::kClient].unsent == std::string("a\0b", 3));
  CHECK(transport.sides[Side::kUpstream].broken == Break::kUnreachable);
  CHECK(transport.sides[Side::kUpstream].fd > transport.sides[Side::kClient].fd);
  CHECK(transport.destination->port == 7000);
  CHECK(first.upstream->port == 9000);
  CHECK(first.address_admitted);
  CHECK(state.sessions[1].transport.sides[Side::kUpstream].fd == -1);
  CHECK(state.sessions[1].transport.proxy_header == "");
}

TEST_CASE("the stored sample of version 1 is read") {
  std::vector<Message> messages = DecodeAll(Stored("format_v1.bin"));
  const auto unanswered = [](const Message& call) { return std::holds_alternative<Unknown>(call); };
  CHECK(std::erase_if(messages, unanswered) == 6);
  CheckSample(messages);
  const OldProcess& older = std::get<State>(messages[4]).still_older.at(0);
  CHECK(older.unread == "unread");
  CHECK(older.unsent == "unsent");
  CHECK(older.owed.at(0).identity.text() == "meter-8");
  CHECK(std::get<Offer>(messages[2]).version == 1);
  CHECK(std::exchange(std::get<Hello>(messages[0]).newest_version, kFormatVersion) == 1);
  std::vector<Message> expected = SampleMessages(0);
  for (auto* list : {&messages, &expected}) {
    // Version 1 has less of a session, and in other terms.
    for (SessionSnapshot& each : std::get<State>(list->at(4)).sessions)
      each = SessionSnapshot{each.listener};
  }
  const bool every_field_was_read =
      EncodeAll(std::move(messages)) == EncodeAll(std::move(expected));
  CHECK(every_field_was_read);
}

TEST_CASE("the stored sample of version 2 is read") {
  const std::string written = EncodeAll(SampleMessages(0));
  if (std::getenv("IDLEGATE_WRITE_SAMPLES") != nullptr) {
    std::ofstream(SAMPLE_DIR "/format_v2.bin", std::ios::binary) << written;
    std::ofstream(SAMPLE_DIR "/events_v2.bin", std::ios::binary)
        << EncodeEvents(SampleEventState());
  }
  std::vector<Message> messages = DecodeAll(Stored("format_v2.bin"));
  CheckSample(messages);
  const auto& tls = std::get<State>(messages[4]).sessions[0].transport.sides[Side::kUpstream].tls;
  CHECK(tls->records.write_sequence == 32);
  CHECK(tls->records.write.key[0] == 5);
  CHECK(tls->partial_record == "\x17\3");
  const bool every_field_was_read = EncodeAll(std::move(messages)) == written;
  CHECK(every_field_was_read);

  EventLoop loop;
  EventState events =
      EventsDecoder(2, {}).Decode(Stored("events_v2.bin"), EventFormat(loop, "node"));
  CHECK(*events.log.parts.at(0).bytes == "records");
  CHECK(events.cluster->progress.logged_seq == 17);
  CHECK(events.presence.claims.at("meter-4") == 19);
  CHECK(EncodeEvents(std::move(events)) == EncodeEvents(SampleEventState()));
}

TEST_CASE("orders reach a process of version 1 as it would write them") {
  const std::string orders = FrameOf(SampleOf<SinksFull>(), 1) + FrameOf(SampleOf<DrainOrder>(), 1);
  CHECK(Stored("format_v1.bin").find(orders) != std::string::npos);
}

TEST_CASE("a frame that waits in several queues is carried once, and stays shared") {
  const auto shared = std::make_shared<SharedBytes>(std::string(100'000, 's') + "end");
  Message message = SampleOf<State>();
  auto& sessions = std::get<State>(message).sessions;
  sessions[0].session.relay.buffers->sent_messages.Append(shared);
  sessions[1].transport.shared_unsent.Append(shared, 100'000);
  sessions[1].transport.shared_unsent.Append("own");

  const std::string frame = FrameOf(std::move(message));
  CHECK(frame.size() < 110'000);
  const auto read = std::get<State>(std::move(DecodeAll(frame).at(0))).sessions;
  const auto whole = read[0].session.relay.buffers->sent_messages.Runs();
  const auto rest = read[1].transport.shared_unsent.Runs();
  CHECK(whole.at(0).first == shared->view());
  CHECK(rest.at(0).first == "end");
  CHECK(rest.at(0).second == whole.at(0).second);
  CHECK(rest.at(1).first == "own");
}

TEST_CASE("a pool's route is carried, and so is what a client with no route yet has shown") {
  Message message = SampleOf<State>();
  std::get<State>(message).pools.push_back({.name = "port", .route = "chat"});
  std::get<State>(message).sessions[1].transport.prelude.Get() = {"a.test", "h", "meter", "GET"};

  const auto read = std::get<State>(std::move(DecodeAll(FrameOf(std::move(message))).at(0)));
  CHECK(read.pools.back().route == "chat");
  CHECK_FALSE(read.sessions[0].transport.prelude);
  const Transport::Prelude& prelude = *read.sessions[1].transport.prelude;
  CHECK(prelude.server_name == "a.test");
  CHECK(prelude.alpn == "h");
  CHECK(prelude.certificate_name == "meter");
  CHECK(prelude.bytes == "GET");
}

TEST_CASE("an offer carries the retired ticket keys and their times") {
  const TimePoint since(std::chrono::seconds(7));
  const TimePoint until(std::chrono::seconds(9));
  const Message offer = Decode(FrameOf(Offer{.ticket_keys = {"new", since, {{"old", until}}}}), {});
  const TicketKeys::State& keys = std::get<Offer>(offer).ticket_keys;
  CHECK(keys.since == since);
  CHECK(keys.retired.at(0).secret == "old");
  CHECK(keys.retired.at(0).until == until);
}

TEST_CASE("a field of a later release is ignored, at any depth") {
  const std::string frame = Edited(SampleOf<Events>(), [](wire::Message& message) {
    AddLaterField(message);
    AddLaterField(*message.mutable_events());
    AddLaterField(*message.mutable_events()->mutable_events(0)->mutable_address());
    message.mutable_listeners(0)->add_settings()->set_name("a.later.key");
  });
  CHECK(FrameOf(Decode(frame, {})) == FrameOf(SampleOf<Events>()));
}

TEST_CASE("a field that an earlier release lacks keeps its default") {
  const std::string frame = Edited(
      SampleOf<State>(), [](wire::Message& message) { message.mutable_state()->clear_next_id(); });
  CHECK(std::get<State>(DecodeAll(frame).at(0)).next_id == 1);
}

TEST_CASE("a message or a value of a later release is named, and not guessed at") {
  const auto cause = [](Message sample, const auto& edit) {
    return std::get<Unknown>(DecodeAll(Edited(std::move(sample), edit)).at(0)).cause;
  };
  CHECK(cause(Commit{}, [](wire::Message& message) {
          message.clear_kind();
          AddLaterField(message);
        }) == "a message is unknown to this release");
  CHECK(cause(SampleOf<Events>(), [](wire::Message& message) {
          message.mutable_events()->mutable_events(0)->set_type(
              static_cast<wire::SessionEvent::Type>(77));
        }) == "the event type 77 is unknown to this release");
  CHECK(cause(SampleOf<State>(), [](wire::Message& message) {
          message.mutable_state()->add_close_reasons("bored");
        }) == "the close reason bored is unknown to this release");
  CHECK(cause(SampleOf<Offer>(), [](wire::Message& message) {
          message.mutable_offer()->clear_admin();
        }) == "the use of a descriptor is unknown to this release");
  CHECK(cause(SampleOf<Events>(), [](wire::Message& message) {
          for (wire::Pair& setting : *message.mutable_listeners(0)->mutable_settings()) {
            if (setting.name() == "protocol") setting.set_value("pigeon");
          }
        }).starts_with("a listener's protocol"));
}

TEST_CASE("an impossible value is refused") {
  const auto refused = [](Message sample, const auto& edit) {
    CHECK_THROWS_AS(DecodeAll(Edited(std::move(sample), edit)), Error);
  };
  refused(SampleOf<Offer>(), [](auto& message) { message.mutable_offer()->set_handoff_fd(0); });
  refused(SampleOf<Offer>(), [](auto& message) { message.mutable_offer()->set_handoff_fd(3); });
  refused(SampleOf<Offer>(),
          [](auto& message) { message.mutable_offer()->mutable_admin()->set_port(65536); });
  refused(SampleOf<State>(), [](auto& message) { message.clear_listeners(); });
  refused(SampleOf<Events>(),
          [](auto& message) { message.mutable_events()->mutable_events(0)->clear_listener(); });
  refused(SampleOf<Events>(), [](auto& message) {
    message.mutable_events()->mutable_events(0)->mutable_address()->set_ip("short");
  });
}

TEST_CASE("a message that is cut short or goes on is refused, whether in bytes or descriptors") {
  for (const char* name : {"format_v1.bin", "format_v2.bin"}) {
    for (std::string rest = Stored(name); !rest.empty();) {
      const auto [size, count] = PeekFrame(rest).value();
      const std::string frame = rest.substr(0, size);
      rest.erase(0, size);
      if (std::holds_alternative<Unknown>(DecodeWithDescriptors(frame, count))) continue;
      const auto refused = [](const std::string& damaged, size_t descriptors) {
        CHECK_THROWS_AS(DecodeWithDescriptors(damaged, descriptors), Error);
      };
      for (size_t cut = 0; cut < frame.size(); ++cut) refused(frame.substr(0, cut), count);
      for (size_t cut = kFrameStart; cut < frame.size(); cut += 13)
        refused(Resized(frame.substr(0, cut)), count);
      refused(Resized(frame + '\0'), count);
      refused(frame, count + 1);
      if (count != 0) refused(frame, count - 1);
    }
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
  CHECK(FieldCount<SessionSnapshot>() == 9);
  CHECK(FieldCount<Session::State>() == 8);
  CHECK(FieldCount<Lifecycle::State>() == 3);
  CHECK(FieldCount<Endpoint>() == 5);
  CHECK(FieldCount<Liveness::State>() == 12);
  CHECK(FieldCount<Liveness::Waits>() == 10);
  CHECK(FieldCount<Liveness::Outbound>() == 3);
  CHECK(FieldCount<Liveness::DelayedPing>() == 3);
  CHECK(FieldCount<SendWatch>() == 5);
  CHECK(FieldCount<SlowReader>() == 2);
  CHECK(FieldCount<Relay::State>() == 5);
  CHECK(FieldCount<Relay::Buffers>() == 3);
  CHECK(FieldCount<Relay::Buffers::Stream>() == 3);
  CHECK(FieldCount<Registration::State>() == 4);
  CHECK(FieldCount<Admission::State>() == 5);
  CHECK(FieldCount<Opening>() == 13);  // Some are acted on in the step that reads them.
  CHECK(FieldCount<Reconnection::State>() == 3);
  CHECK(FieldCount<Reconnection::Outage>() == 18);
  CHECK(FieldCount<Replay::State>() == 12);
  CHECK(FieldCount<Replay::Journal>() == 9);
  CHECK(FieldCount<Health::State>() == 9);
  CHECK(FieldCount<Teardown::State>() == 7);
  CHECK(FieldCount<Teardown::Exit>() == 2);
  CHECK(FieldCount<Transport::State>() == 9);
  CHECK(FieldCount<Transport::Prelude>() == 4);
  CHECK(FieldCount<PoolSnapshot>() == 4);
  CHECK(FieldCount<Transport::State::Stream>() == 6);
  CHECK(FieldCount<TlsChannel::State>() == 2);
  CHECK(FieldCount<TlsRecords::State>() == 15);
  CHECK(FieldCount<Transport::ClientOptions>() == 2);
  CHECK(FieldCount<SessionEvent>() == 12);
  CHECK(FieldCount<EventState>() == 5);
  CHECK(FieldCount<LogImage>() == 4);
  CHECK(FieldCount<SegmentInfo>() == 7);
  CHECK(FieldCount<SinkState>() == 6);
  CHECK(FieldCount<Presence::State>() == 3);
  CHECK(FieldCount<Presence::Member>() == 5);
  CHECK(FieldCount<ChangeQueue::Change>() == 7);
  CHECK(FieldCount<ClusterStore::Progress>() == 9);
}

}  // namespace
}  // namespace idlegate::handoff

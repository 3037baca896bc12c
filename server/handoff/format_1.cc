#include "server/handoff/format_1.h"

#include <endian.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <concepts>
#include <limits>
#include <nlohmann/json.hpp>

#include "config/names.h"
#include "server/events/codec.h"
#include "server/protocol/protocols.h"

namespace idlegate::handoff::format_1 {
namespace {

// ---- Values ----

// Reads or writes a row of values. A type takes part by having `void Fields(Archive&, T&)`.
struct Archive {
  [[nodiscard]] bool reading() const { return out == nullptr; }

  template <typename... Values>
  void operator()(Values&... values) {
    (Fields(*this, values), ...);
  }

  // Writes `value` and returns it, or returns what it reads. Seven bits go in a byte, low first.
  uint64_t Number(uint64_t value, uint64_t max = UINT64_MAX) {
    if (reading()) {
      value = 0;
      for (int shift = 0;; shift += 7) {
        const auto byte = static_cast<uint8_t>(Take(1)[0]);
        Require(shift < 63 || byte <= 1, "a number is too long");
        value |= uint64_t{byte & 0x7fU} << shift;
        if (byte < 0x80) break;
      }
    } else {
      uint64_t rest = value;
      for (; rest >= 0x80; rest >>= 7) out->push_back(static_cast<char>(rest | 0x80));
      out->push_back(static_cast<char>(rest));
    }
    Require(value <= max, "a value is out of range");
    return value;
  }

  bool Flag(bool value) { return Number(value ? 1 : 0, 1) != 0; }

  // An enum goes by its place in `choices`, and is only ever read.
  template <typename Enum>
  void Choice(Enum& value, std::initializer_list<Enum> choices) {
    value = choices.begin()[Number(0, choices.size() - 1)];
  }

  void Raw(std::span<uint8_t> bytes) {
    if (reading()) {
      Take(bytes.size()).copy(reinterpret_cast<char*>(bytes.data()), bytes.size());
    } else {
      out->append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    }
  }

  // Descriptors are only ever read.
  void Descriptor(int& fd) {
    if (!Flag(false)) return;
    Require(!descriptors.empty(), "a message lacks a descriptor");
    fd = std::exchange(descriptors, descriptors.subspan(1)).front();
  }

  std::string_view Take(size_t size) {
    Require(size <= in.size(), "a message is cut short");
    return std::exchange(in, in.substr(size)).substr(0, size);
  }

  std::string* out = nullptr;
  std::string_view in;
  std::span<const int> descriptors;
  // The listeners met so far. Each is spelt out once in a message, and then goes by its number.
  std::vector<std::shared_ptr<const ListenerConfig>> listeners;
};

template <std::unsigned_integral Number>
void Fields(Archive& archive, Number& value) {
  value = static_cast<Number>(archive.Number(value, std::numeric_limits<Number>::max()));
}

void Fields(Archive& archive, int64_t& value) {
  auto bytes = std::bit_cast<std::array<uint8_t, 8>>(htole64(value));
  archive.Raw(bytes);
  value = static_cast<int64_t>(le64toh(std::bit_cast<uint64_t>(bytes)));
}

void Fields(Archive& archive, double& value) {
  auto bits = std::bit_cast<int64_t>(value);
  archive(bits);
  value = std::bit_cast<double>(bits);
  Require(std::isfinite(value), "a fraction is not a number");
}

void Fields(Archive& archive, Duration& value) {
  int64_t nanoseconds = std::chrono::nanoseconds(value).count();
  archive(nanoseconds);
  value = std::chrono::nanoseconds(nanoseconds);
}

void Fields(Archive& archive, TimePoint& value) {
  Duration since_boot = value.time_since_epoch();
  archive(since_boot);
  value = TimePoint(since_boot);
}

template <typename Allocator>
void Fields(Archive& archive, std::basic_string<char, std::char_traits<char>, Allocator>& text) {
  const size_t size = archive.Number(text.size());
  if (archive.reading()) {
    text.assign(archive.Take(size));
  } else {
    archive.out->append(text);
  }
}

template <typename First, typename Second>
void Fields(Archive& archive, std::pair<First, Second>& pair) {
  archive(pair.first, pair.second);
}

template <typename Item, size_t kSize>
void Fields(Archive& archive, std::array<Item, kSize>& items) {
  for (Item& item : items) archive(item);
}

template <typename Item>
void Fields(Archive& archive, std::vector<Item>& items) {
  const size_t count =
      archive.Number(items.size(), archive.reading() ? archive.in.size() : SIZE_MAX);
  for (size_t i = 0; i < count; ++i) {
    if (archive.reading()) items.emplace_back();
    Fields(archive, items[i]);
  }
}

template <typename Value>
void Fields(Archive& archive, std::optional<Value>& value) {
  if (!archive.Flag(value.has_value())) return;
  if (archive.reading()) value.emplace(Value{});
  archive(*value);
}

template <typename Value>
void Fields(Archive& archive, Lazy<Value>& value) {
  if (archive.Flag(static_cast<bool>(value))) archive(value.Get());
}

void Fields(Archive& archive, Address& address) {
  archive.Raw(address.ip);
  archive(address.port);
}

void Fields(Archive& archive, Identity& identity) {
  std::string text(identity.text());
  archive(text);
  if (archive.reading()) identity = Identity(text);
}

// By name, as the names are what stays fixed.
void Fields(Archive& archive, CloseReason& reason) {
  std::string name(Name(reason));
  archive(name);
  const auto* found = std::ranges::find(kCloseReasonNames, name);
  if (found == kCloseReasonNames.end()) throw Error("a close reason is unknown");
  reason = static_cast<CloseReason>(found - kCloseReasonNames.begin());
}

// ---- A listener, which is only ever read ----

void Fields(Archive& archive, HostPort& where) { archive(where.host, where.port); }

void Fields(Archive& archive, Cidr& cidr) {
  archive.Raw(cidr.network);
  cidr.prefix_bits = static_cast<int>(archive.Number(cidr.prefix_bits, 128));
}

void Fields(Archive& archive, BytePattern& pattern) {
  archive(pattern.bytes);
  pattern.any.resize(pattern.bytes.size());
  for (auto&& any : pattern.any) any = archive.Flag(any);
}

void Fields(Archive& archive, HeartbeatConfig& heartbeat) {
  using enum Match;
  archive.Choice(heartbeat.match, {kExact, kPrefix, kPattern});
  archive(heartbeat.interval, heartbeat.interval_is_derived, heartbeat.ping, heartbeat.pong,
          heartbeat.pong_off, heartbeat.forward, heartbeat.upstream_interval);
}

void Fields(Archive& archive, Timeouts& timeouts) {
  archive(timeouts.heartbeat, timeouts.idle, timeouts.client_idle, timeouts.lifetime,
          timeouts.lifetime_jitter, timeouts.handshake, timeouts.connect, timeouts.upstream,
          timeouts.write, timeouts.half_close, timeouts.linger);
}

void Fields(Archive& archive, LengthConfig& length) {
  length.offset = archive.Number(length.offset, 248);
  length.size = archive.Number(length.size, 8);
  archive(length.big_endian, length.adjust);
}

void Fields(Archive& archive, WebSocketConfig& websocket) {
  archive(websocket.origins, websocket.forwarded_from, websocket.health_path);
}

void Fields(Archive& archive, IdentityConfig& identity) {
  using Source = IdentitySource;
  using Encoding = IdentityEncoding;
  archive.Choice(identity.from,
                 {Source::kOff, Source::kCertificate, Source::kClientId, Source::kResponseHeader,
                  Source::kAuth, Source::kQuery, Source::kHeader, Source::kFirstFrame});
  archive.Choice(identity.encoding, {Encoding::kText, Encoding::kHex, Encoding::kBcd});
  archive.Choice(identity.duplicates,
                 {Duplicates::kAllow, Duplicates::kReplace, Duplicates::kRefuse});
  archive(identity.trust_client, identity.name, identity.prefix, identity.separator, identity.field,
          identity.offset, identity.size, identity.offline_grace, identity.name_space);
}

void Fields(Archive& archive, AuthConfig& auth) { archive(auth.url, auth.timeout); }

void Fields(Archive& archive, ProxyProtocolConfig& proxy) {
  archive.Choice(proxy.send, {ProxyVersion::kOff, ProxyVersion::kV1, ProxyVersion::kV2});
  archive(proxy.accept_from);
}

void Fields(Archive& archive, LimitsConfig& limits) {
  archive(limits.connections, limits.per_address, limits.accept_rate, limits.max_message,
          limits.allow, limits.deny);
}

void Fields(Archive& archive, ListenerConfig& listener) {
  using enum Messages;
  archive.Choice(listener.protocol,
                 {FindProtocol("raw"), FindProtocol("line"), FindProtocol("length"),
                  FindProtocol("websocket"), FindProtocol("mqtt")});
  archive.Choice(listener.messages, {kRelay, kEvent, kEcho, kDiscard});
  archive.Choice(listener.balance, {Balance::kLeastConnections, Balance::kFirst, Balance::kHash});
  archive.Choice(listener.dial, {Dial::kFirstByte, Dial::kAccept});
  archive(listener.name, listener.listen, listener.upstreams, listener.heartbeat, listener.timeouts,
          listener.client_keepalive, listener.upstream_keepalive, listener.goodbye,
          listener.line_delimiter, listener.length, listener.websocket, listener.identity,
          listener.auth, listener.proxy_protocol, listener.limits);
}

void Fields(Archive& archive, std::shared_ptr<const ListenerConfig>& listener) {
  auto& known = archive.listeners;
  const size_t number = archive.Number(0, known.size());
  if (number == known.size()) {
    const auto fresh = std::make_shared<ListenerConfig>();
    archive(*fresh);
    known.push_back(fresh);
  }
  listener = known[number];
}

// ---- A session that moves, which is only ever read ----

// One side's connection.
struct LinkFlags {
  Boundary boundary = Boundary::kMessage;
  bool attached = false, connected = false, finished = false, sealed = false, fin_sent = false;
  bool gone = false, told_last = false, paused = false, unconfirmed = false, ping_owed = false;
  uint8_t unanswered_pings = 0;
};

// What most sessions did without.
struct Extra {
  Liveness::Waits waits;
  Relay::Buffers buffers;
  Lazy<Opening> opening;
  Teardown::State teardown;
};

// What no part of a session holds in this form.
struct SessionFlags {
  Phase phase = Phase::kTransport;
  PerSide<LinkFlags> links;
  bool spoke = false, opened = false, dialled = false, client_finished_first = false;
  bool awaits_room = false, owes_farewell = false;
};

void Fields(Archive& archive, Stamp& stamp) {
  TimePoint time;
  archive(time);
  Require(time >= TimePoint(), "a time lies before the boot");
  stamp = time;
}

void Fields(Archive& archive, Framer& framer) {
  archive(framer.count, framer.word);
  archive.Raw(framer.flags);
}

void Fields(Archive& archive, LinkFlags& link) {
  archive.Choice(link.boundary, {Boundary::kMidFrame, Boundary::kFrame, Boundary::kMessage});
  archive(link.attached, link.connected, link.finished, link.sealed, link.fin_sent, link.gone,
          link.told_last, link.paused, link.unconfirmed, link.ping_owed);
  link.unanswered_pings = static_cast<uint8_t>(archive.Number(0, 15));
}

void Fields(Archive& archive, SendWatch& watch) {
  const bool active = archive.Flag(false);
  archive(watch.window_closed, watch.window, watch.acknowledged, watch.waiting, watch.progress_at);
  if (!active) watch.waiting = 0;
}

void Fields(Archive& archive, Liveness::DelayedPing& ping) {
  using enum Liveness::DelayedPing::Place;
  bool in_frame = false;
  bool delivered = false;
  archive(in_frame, delivered, ping.mark, ping.limit);
  ping.place = in_frame ? kBehindFrame : delivered ? kInReceiveBuffer : kInSendQueue;
}

void Fields(Archive& archive, Opening& opening) {
  using enum Opening::Status;
  archive.Choice(opening.status, {kNeedMore, kPass, kAccepted, kRefused, kProbe});
  archive(opening.size, opening.reason, opening.to_client, opening.to_upstream, opening.identity,
          opening.address, opening.frame, opening.fields, opening.headers);
}

void Fields(Archive& archive, Extra& extra) {
  auto& [waits, buffers, opening, teardown] = extra;
  archive.Choice(teardown.fault,
                 {Fault::kNone, Fault::kMalformed, Fault::kBadText, Fault::kTooBig});
  for (const Side side : kSides) {
    Relay::Buffers::Stream& stream = buffers.sides[side];
    archive(stream.held, stream.after_frame, stream.after_message, waits.output[side],
            teardown.exits[side].reset, teardown.exits[side].not_before);
  }
  archive(buffers.message, opening, waits.overrides, waits.delayed_ping, waits.slow_client.since,
          waits.slow_client.until, waits.upstream_asked, waits.unread_since, waits.ordered_close.at,
          waits.ordered_close.reason);
}

void Fields(Archive& archive, Transport::State::Stream& stream) {
  archive.Descriptor(stream.fd);
  archive.Choice(stream.broken,
                 {Break::kNone, Break::kAfterFin, Break::kReset, Break::kUnreachable});
  archive(stream.unsent, stream.fin_wanted);
}

Lifecycle::State LifecycleOf(const SessionFlags& flags, bool relayed) {
  Lifecycle::State state{
      .phase = flags.phase == Phase::kTransport && !flags.spoke ? Phase::kAccepted : flags.phase};
  for (const Side side : kSides) {
    const LinkFlags& link = flags.links[side];
    const bool client = side == Side::kClient;
    const bool was_attached = client || (flags.dialled && relayed);
    const bool awaits_room = client && flags.awaits_room && flags.phase != Phase::kClosing;
    state.sides[side] = Endpoint{.link = link.connected  ? Link::kConnected
                                         : link.attached ? Link::kDialling
                                         : was_attached  ? Link::kReleased
                                                         : Link::kNone,
                                 .receiving = link.finished ? Receiving::kEnded
                                              : awaits_room ? Receiving::kAwaitingRoom
                                              : link.paused ? Receiving::kPaused
                                                            : Receiving::kOpen,
                                 .sending = link.gone       ? Sending::kBroken
                                            : link.fin_sent ? Sending::kFinished
                                            : link.sealed   ? Sending::kSealed
                                                            : Sending::kOpen,
                                 .end_announced = link.told_last};
    if (!link.finished && !link.told_last) continue;
    state.first_to_finish =
        flags.client_finished_first ? FirstToFinish::kClient : FirstToFinish::kUpstream;
  }
  return state;
}

// `heard` also dated the step of a handshake and the start of a close, and an ordered close shared
// its fields with the close under way.
void SplitByStage(const SessionFlags& flags, const ListenerConfig& listener, Lazy<Extra>& extra,
                  Session::State& session) {
  Liveness::State& clocks = session.liveness;
  if (flags.phase == Phase::kClosing) {
    Teardown::State& teardown = session.teardown.Get() = extra.Get().teardown;
    const Liveness::Verdict close = std::exchange(extra->waits.ordered_close, {});
    teardown.reason = close.reason;
    teardown.linger_until = close.at;
    teardown.owes_farewell = flags.owes_farewell;
    teardown.began = std::exchange(clocks.heard,
                                   clocks.client_data.set() ? clocks.client_data : clocks.accepted);
    teardown.next_check = std::exchange(clocks.next_sample, Stamp());
    return;
  }
  if (flags.opened && (flags.dialled || !listener.relayed())) return;
  Admission::State& admission = session.admission.Get();
  if (flags.phase == Phase::kRunning) return;
  // 0.1 starts this clock at the accept, so a client that awaits its answer may have sent data.
  if (flags.phase != Phase::kAnswer) clocks.client_data = kNever;
  extra.Get().waits.handshake_step = std::exchange(clocks.heard, clocks.accepted);
  if (flags.phase == Phase::kTransport) return;
  admission.opening.Get() = std::move(extra->opening.Get());
  // Clients give their names in much the order in which they come. A broker has its own order.
  if (flags.phase != Phase::kGreeting && listener.protocol->name != "mqtt")
    admission.named_at = clocks.accepted.time();
}

void Fields(Archive& archive, SessionSnapshot& snapshot) {
  using enum Phase;
  auto& listener = snapshot.listener;
  Session::State& session = snapshot.session;
  Transport::State& transport = snapshot.transport;
  Liveness::State& clocks = session.liveness;
  SessionFlags flags;
  PerSide<Framer> framers;
  Duration round_trip{};
  Lazy<Extra> extra;
  bool awaits_proxy_header = false;
  std::string proxy_header;

  archive(listener);
  archive.Choice(flags.phase, {kTransport, kGreeting, kAuthorizing, kAnswer, kRefusing, kClaiming,
                               kRunning, kClosing});
  session.id = archive.Number(0, Session::kMaxId);
  archive(session.relay.bytes_in, session.relay.bytes_out, framers, round_trip,
          session.registration.address, flags.links, clocks.accepted, clocks.heard, clocks.data,
          clocks.client_data, clocks.pinged, clocks.asked, clocks.upstream_sent,
          clocks.next_sample);
  clocks.partial_bytes = static_cast<uint16_t>(archive.Number(0, 1023));
  archive(flags.spoke, flags.opened, flags.dialled, flags.client_finished_first, flags.awaits_room,
          flags.owes_farewell, extra, session.registration.identity, transport.sides,
          snapshot.upstream, transport.dialling, awaits_proxy_header, snapshot.address_admitted,
          proxy_header, transport.destination);

  snapshot.framing = TagFraming(listener->protocol->name, framers);
  clocks.round_trip =
      RoughDuration::Of(std::clamp<Duration>(round_trip, {}, std::chrono::hours(24)));
  if (awaits_proxy_header) transport.proxy_header = std::move(proxy_header);
  session.lifecycle = LifecycleOf(flags, listener->relayed());
  // Release 0.1 claimed an identity last of all, and opened the session as soon as it had it.
  if (flags.phase == kClaiming) session.registration.status = Registration::Status::kClaimed;
  if (flags.opened) session.registration.status = Registration::Status::kOpen;
  for (const Side side : kSides) {
    const LinkFlags& link = flags.links[side];
    session.relay.boundary[side] = link.boundary;
    clocks.outbound[side] = Liveness::Outbound{link.unconfirmed && link.connected, link.ping_owed};
    clocks.outbound[side].unanswered_pings = link.unanswered_pings & 15;
    if (extra && !link.connected) extra->waits.output[side] = {};
  }
  SplitByStage(flags, *listener, extra, session);
  if (!extra) return;
  clocks.waits.Get() = std::move(extra->waits);
  session.relay.buffers.Get() = std::move(extra->buffers);
}

// ---- Messages ----

void Fields(Archive& archive, SessionEvent& event) {
  using enum SessionEvent::Type;
  archive.Choice(event.type, {kOpen, kMessage, kClientFinished, kClose, kClaimDropped});
  archive(event.session, event.identity);
  if (event.type == kClaimDropped) return;
  archive(event.listener, event.reason, event.address, event.time, event.duration, event.bytes_in,
          event.bytes_out, event.payload);
}

void Fields(Archive& archive, ListeningSocket& socket) {
  archive(socket.name, socket.listen);
  archive.Descriptor(socket.fd);
}

void Fields(Archive& archive, Offer& offer) {
  archive(offer.version);
  if (offer.version != kFirstVersion) {
    throw Error("version " + std::to_string(offer.version) +
                " of the handoff format is unknown here");
  }
  archive(offer.now, offer.connections, offer.ticket_keys.current, offer.listeners, offer.admin);
  archive.Descriptor(offer.handoff_fd);
  archive(offer.history);
}

void Fields(Archive& archive, OldProcess& process) {
  uint64_t last_call = 0;
  bool told_sinks_full = false;
  archive.Descriptor(process.fd);
  archive(process.unread, process.unsent, last_call, told_sinks_full, process.owed);
}

void Fields(Archive& archive, State& state) {
  archive(state.next_id, state.sessions, state.owed, state.still_older, state.events);
}

void Fields(Archive& archive, Hello& hello) { archive(hello.newest_version); }
void Fields(Archive& archive, Decline& decline) { archive(decline.cause); }
void Fields(Archive&, Prepared&) {}
void Fields(Archive&, Holding&) {}
void Fields(Archive&, Commit&) {}
void Fields(Archive& archive, Events& batch) { archive(batch.events); }
void Fields(Archive& archive, SinksFull& sinks) { archive(sinks.full); }
void Fields(Archive& archive, DrainOrder& drain) { archive(drain.over); }

// Release 0.1 also asks for identities and passes admin requests on. It does without an answer:
// the request fails, and the client that is still to open is closed with the others.
void Fields(Archive& archive, Unknown& skipped) {
  Require(archive.reading(), "version 1 of the handoff format lacks a message");
  skipped.cause = "the calls of release 0.1 are not answered";
  archive.in = {};
}

// A message's place here is its number.
using Numbered =
    std::tuple<Hello, Decline, Offer, Prepared, State, Holding, Commit, Events, Unknown, Unknown,
               SinksFull, DrainOrder, Unknown, Unknown, Unknown, Unknown>;

// Reads the message that has `number`, or writes `message`. Returns its number.
template <uint8_t kNumber = 0>
uint8_t Pass(Archive& archive, uint8_t number, Message& message) {
  if constexpr (kNumber == std::tuple_size_v<Numbered>) {
    throw Error("version 1 of the handoff format lacks a message");
  } else {
    using Kind = std::tuple_element_t<kNumber, Numbered>;
    if (archive.reading() && number == kNumber) message = Kind{};
    const bool found =
        archive.reading() ? number == kNumber : std::holds_alternative<Kind>(message);
    if (!found) return Pass<kNumber + 1>(archive, number, message);
    archive(std::get<Kind>(message));
    return kNumber;
  }
}

// ---- The event hub, in which the history and each sink had a queue of their own ----

// The events of all queues, by number. A gap is left out, since another queue may have its events.
using Union = std::map<uint64_t, Record>;

// Returns the number of the first event that the queue owes, or 0 if it is empty.
uint64_t ReadQueue(Decoder& in, Union& events) {
  uint64_t first = 0;
  for (uint64_t left = in.Number(); left > 0; --left) {
    const Record record{in.Choice(EventType::kGap), in.Number(), in.Text()};
    if (record.seq == 0 || record.json.empty())
      throw std::runtime_error("event data holds an empty event");
    if (record.type != EventType::kGap) events[record.seq] = record;
    if (first != 0) continue;
    first = record.seq;
    if (record.type != EventType::kGap) continue;
    const auto gap = nlohmann::json::parse(record.json, nullptr, false);
    if (gap.contains("from") && gap["from"].is_number_unsigned()) first = gap["from"];
  }
  return first;
}

void ReadHistory(Decoder& in, Union& events) {
  in.Number();
  ReadQueue(in, events);
}

Decoder AfterVersion(std::string_view bytes) {
  Decoder in(bytes);
  Require(in.Number() == 1, "event data has an unknown version");
  return in;
}

ClusterStore::State ReadCluster(Decoder& in) {
  ClusterStore::State state{.queue = {.overflowed = in.Flag()}};
  for (uint64_t left = in.Number(); left > 0; --left) {
    using enum Presence::Change;
    state.queue.changes.push_back({std::array{kArrived, kChanged, kLeft}[in.Number(2)],
                                   Identity(in.Text()), in.Time(), std::string(in.Text()),
                                   std::string(in.Text()), in.Time(), in.Flag()});
  }
  state.progress = {
      .sent_batch = in.Number(), .sent_changes = in.Number(), .confirmed_batch = in.Number()};
  in.Number();  // The last event that Redis confirmed, which follows from the sink's place.
  const bool restoring = in.Flag();
  const bool owes_gap = in.Number() != 0;
  state.progress.restoring = restoring || owes_gap;
  return state;
}

// Returns what ReadQueue() does. Stdout's own state comes before its queue, and the others' after.
uint64_t ReadSink(const std::string& name, Decoder in, Union& events, EventState& state) {
  if (name == "stdout") {
    Decoder file(in.Text());
    state.sinks[name] = {.device = file.Number(),
                         .inode = file.Number(),
                         .lines = std::string(in.Text()),
                         .written = in.Number()};
  }
  const uint64_t first = ReadQueue(in, events);
  if (name == "webhook") state.sinks[name] = {.batch = in.Number(), .retry_at = in.Time()};
  if (name == "redis") state.cluster = ReadCluster(in);
  return first;
}

Presence::State ReadPresence(Decoder& in) {
  Presence::State state;
  for (uint64_t left = in.Number(); left > 0; --left) {
    const std::string identity(in.Text());
    state.members.push_back({Identity(identity), in.Number(), in.Time(), in.Time(), in.Flag()});
    if (state.members.back().session == 0)
      state.graces[identity] = {in.Time(), std::string(in.Text())};
  }
  for (uint64_t left = in.Number(); left > 0; --left) {
    const std::string identity(in.Text());
    state.claims[identity] = in.Number();
  }
  return state;
}

LogImage Merge(const EventFormat& format, const Union& events,
               const std::map<std::string, uint64_t>& firsts, const OriginPtr& origin,
               uint64_t last_seq) {
  LogImage image{.last_seq = last_seq};
  LogIndex index;
  uint64_t seq = 0;
  // A place is at the record that has or covers the first event that its sink is owed.
  const auto add = [&](const Record& record) {
    for (const auto& [sink, first] : firsts) {
      if (first > seq && first <= record.seq) image.places[sink] = {{index.end(), first - 1}};
    }
    AppendJson(index, origin, seq + 1, record);
    seq = record.seq;
  };
  const auto add_gap_through = [&](uint64_t to) {
    while (seq < to) {
      // It is cut where a sink begins, which must not be told of losing what it has had.
      uint64_t last = to;
      for (const auto& [sink, first] : firsts) {
        if (first > seq + 1) last = std::min(last, first - 1);
      }
      add({EventType::kGap, last, format.Gap(*origin, seq + 1, last)});
    }
  };
  for (const auto& [number, record] : events) {
    if (number > last_seq) throw std::runtime_error("event data is out of order");
    add_gap_through(number - 1);
    add(record);
  }
  add_gap_through(last_seq);
  for (const auto& [begin, segment] : index.segments())
    image.parts.push_back({segment, segment.held});
  return image;
}

}  // namespace

SavedState TagFraming(std::string_view protocol, const PerSide<Framer>& sides) {
  const Framer& client = sides[Side::kClient];
  const Framer& upstream = sides[Side::kUpstream];
  SavedState saved;
  const auto put_both = [&](uint32_t tag, uint64_t of_client, uint64_t of_upstream) {
    saved.insert({{tag, of_client}, {tag + 1, of_upstream}});
  };
  if (protocol == "line") {
    for (uint32_t i = 0; i < 3; ++i) put_both(1 + 2 * i, client.flags[i], upstream.flags[i]);
  } else if (protocol == "length") {
    put_both(1, client.count, upstream.count);
  } else if (protocol == "mqtt") {
    put_both(1, client.count, upstream.count);
    put_both(3, client.word, upstream.word);
    put_both(5, client.flags[1], upstream.flags[1]);
    saved.insert({{7, client.flags[0]}, {8, upstream.flags[2]}});
  } else if (protocol == "websocket") {
    enum Bit { kUpgraded, kRefusing, kExtended, kFragmented, kText, kSentClose };
    const auto has = [](const Framer& side, Bit bit) { return side.flags[0] >> bit & 1U; };
    const uint64_t stage = has(upstream, kRefusing) != 0 ? 2 : has(client, kUpgraded);
    // Before the upgrade, `count` and `word` held the search for the end of an HTTP head.
    if (stage == 0) return {{10, upstream.word}, {11, client.count + upstream.count}};
    put_both(1, client.count, upstream.count);
    put_both(3, has(client, kFragmented), has(upstream, kFragmented));
    put_both(5, has(client, kSentClose), has(upstream, kSentClose));
    saved.insert({{7, stage},
                  {8, has(client, kExtended)},
                  {12, upstream.flags[2]},
                  {13, client.word},
                  {14, has(client, kText)},
                  {15, client.flags[1]}});
  }
  std::erase_if(saved, [](const auto& entry) { return entry.second == 0; });
  return saved;
}

Message Read(uint8_t number, std::string_view body, std::span<const int> descriptors) {
  Archive archive{.in = body, .descriptors = descriptors};
  Message message;
  Pass(archive, number, message);
  Require(archive.in.empty() && archive.descriptors.empty(), "a message goes on past its end");
  return message;
}

uint8_t Write(Message& message, std::string& out) {
  Archive archive{.out = &out};
  return Pass(archive, 0, message);
}

EventState ReadEvents(std::string_view history, std::string_view events,
                      const EventFormat& format) {
  Union all;
  if (!history.empty()) {
    Decoder ahead = AfterVersion(history);
    ReadHistory(ahead, all);
  }
  Decoder in = AfterVersion(events);
  EventState state{.origin = {std::string(in.Text()), std::string(in.Text())}};
  std::map<std::string, uint64_t> firsts;
  for (uint64_t left = in.Number(); left > 0; --left) {
    const std::string name(in.Text());
    firsts[name] = ReadSink(name, Decoder(in.Text()), all, state);
  }
  const uint64_t last_seq = in.Number(UINT64_MAX / 2);
  ReadHistory(in, all);
  state.presence = ReadPresence(in);
  state.log = Merge(format, all, firsts, std::make_shared<Origin>(state.origin), last_seq);
  return state;
}

}  // namespace idlegate::handoff::format_1

#include "server/handoff/event_mapping.h"

#include "server/handoff/format_1.h"
#include "server/handoff/mapping.h"

namespace idlegate::handoff {

void Map(Mapper& mapper, wire::Origin& wire, Origin& origin) {
  FIELD(node, origin.node);
  FIELD(boot, origin.boot);
}

void Map(Mapper& mapper, wire::LogSegment& wire, LogImage::Part& part) {
  FIELD(begin, part.info.begin);
  FIELD(end, part.info.end);
  FIELD(origin, part.info.origin);
  FIELD(first_seq, part.info.first_seq);
  FIELD(last_seq, part.info.last_seq);
  FIELD(messages, part.info.messages);
  FIELD(dropped, part.info.dropped);
  FIELD(records, part.bytes);
  Require(part.info.origin != nullptr, "a segment of the log lacks its origin");
}

void Map(Mapper& mapper, wire::LogPlace& wire, SinkPlace& place) {
  FIELD(position, place.position);
  FIELD(seq, place.seq);
  FIELD(types, place.types.bits);
}

void Map(Mapper& mapper, wire::EventLog& wire, LogImage& log) {
  FIELD(directory, log.directory);
  FIELD(segments, log.parts);
  FIELD(places, log.places);
  FIELD(last_seq, log.last_seq);
}

void Map(Mapper& mapper, wire::Sink& wire, SinkState& sink) {
  FIELD(device, sink.device);
  FIELD(inode, sink.inode);
  FIELD(lines, sink.lines);
  FIELD(written, sink.written);
  FIELD(batch, sink.batch);
  FIELD(retry_at, BoundedTime{sink.retry_at});
}

void Map(Mapper& mapper, wire::PresenceMember& wire, Presence::Member& member) {
  FIELD(identity, member.identity);
  FIELD(session, member.session);
  FIELD(since, BoundedTime{member.since});
  FIELD(presented, BoundedTime{member.presented});
  FIELD(replaces, member.replaces);
}

void Map(Mapper& mapper, wire::PresenceGrace& wire, Presence::State::Grace& grace) {
  FIELD(end, BoundedTime{grace.end});
  FIELD(details, grace.details);
}

void Map(Mapper& mapper, wire::PresenceChange::Kind& wire, Presence::Change& kind) {
  using enum Presence::Change;
  using Wire = wire::PresenceChange;
  MapEnum(mapper, "the change of presence", wire, kind,
          {{Wire::ARRIVED, kArrived}, {Wire::CHANGED, kChanged}, {Wire::LEFT, kLeft}});
}

void Map(Mapper& mapper, wire::PresenceChange& wire, ChangeQueue::Change& change) {
  FIELD(kind, change.kind);
  FIELD(identity, change.identity);
  FIELD(time, BoundedTime{change.time});
  FIELD(details, change.details);
  FIELD(sessions, change.sessions);
  FIELD(presented, BoundedTime{change.presented});
  FIELD(replaces, change.replaces);
}

void Map(Mapper& mapper, wire::Cluster& wire, ClusterStore::State& cluster) {
  FIELD(changes, cluster.queue.changes);
  FIELD(overflowed, cluster.queue.overflowed);
  FIELD(sent_batch, cluster.progress.sent_batch);
  FIELD(sent_changes, cluster.progress.sent_changes);
  FIELD(confirmed_batch, cluster.progress.confirmed_batch);
  FIELD(restoring, cluster.progress.restoring);
  FIELD(confirmed_at, cluster.progress.confirmed_at);
  FIELD(lost_at, cluster.progress.lost_at);
  FIELD(swept_batch, cluster.progress.swept_batch);
  FIELD(logged_order, cluster.progress.logged_order);
  FIELD(logged_seq, cluster.progress.logged_seq);
}

void Map(Mapper& mapper, wire::EventState& wire, EventState& state) {
  Require(!mapper.reading || (wire.has_origin() && wire.has_log()), "event data is cut short");
  FIELD(origin, state.origin);
  FIELD(log, state.log);
  FIELD(sinks, state.sinks);
  FIELD(cluster, state.cluster);
  FIELD(members, state.presence.members);
  FIELD(graces, state.presence.graces);
  FIELD(claims, state.presence.claims);
}

namespace {

// The arena spares an allocation for each identity, in the pause of the takeover.
template <typename Wire, typename Value>
std::string ToBytes(Value& value) {
  google::protobuf::Arena arena;
  Wire& wire = *google::protobuf::Arena::CreateMessage<Wire>(&arena);
  Mapper mapper;
  Map(mapper, wire, value);
  std::string bytes;
  Serialize(wire, bytes);
  return bytes;
}

template <typename Wire, typename Value>
Value FromBytes(std::string_view bytes) {
  google::protobuf::Arena arena;
  Wire& wire = *google::protobuf::Arena::CreateMessage<Wire>(&arena);
  Parse(bytes, wire);
  Mapper mapper{.reading = true};
  Value value;
  Map(mapper, wire, value);
  return value;
}

}  // namespace

std::string EncodeHistory(LogImage history) { return ToBytes<wire::EventLog>(history); }

std::string EncodeEvents(EventState state) { return ToBytes<wire::EventState>(state); }

EventsDecoder::EventsDecoder(uint32_t version, std::string history) : version_(version) {
  if (version == kFormatVersion) {
    history_ = FromBytes<wire::EventLog, LogImage>(history);
  } else {
    earlier_history_ = std::move(history);
  }
}

EventState EventsDecoder::Decode(std::string_view events, const EventFormat& format) const {
  if (version_ != kFormatVersion) return format_1::ReadEvents(earlier_history_, events, format);
  auto state = FromBytes<wire::EventState, EventState>(events);
  const auto begin_of = [](const LogImage::Part& part) { return part.info.begin; };
  for (LogImage::Part& part : state.log.parts) {
    const auto sent = std::ranges::lower_bound(history_.parts, part.info.begin, {}, begin_of);
    if (!part.bytes && sent != history_.parts.end() && sent->info.begin == part.info.begin) {
      part.bytes = sent->bytes;
    }
  }
  return state;
}

}  // namespace idlegate::handoff

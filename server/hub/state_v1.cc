#include "server/hub/state_v1.h"

#include <nlohmann/json.hpp>

#include "server/events/codec.h"
#include "server/presence/cluster_store.h"

namespace idlegate {
namespace {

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

// Stdout's own state comes before its queue, and that of the others after.
std::string ReadSink(std::string_view name, std::string_view part, Union& events, uint64_t& first) {
  Decoder in(part);
  if (name == "stdout") {
    in.Text();
    in.Text();
    in.Number();
  }
  const std::string_view before = part.substr(0, part.size() - in.rest().size());
  first = ReadQueue(in, events);
  return std::string(before).append(in.rest());
}

// The queue of changes has kept its form. How far the stream got follows from the sink's place.
std::string ConvertRedisPart(std::string_view part) {
  constexpr size_t kCounterBytes = 7 * sizeof(uint64_t);
  const std::string_view changes =
      part.substr(0, part.size() - std::min(part.size(), kCounterBytes));
  Decoder in(part.substr(changes.size()));
  ClusterStore::Progress progress{in.Number(), in.Number(), in.Number()};
  in.Number();  // The last event that Redis confirmed.
  progress.restoring = in.Flag();
  const bool owes_gap = in.Number() != 0;
  progress.restoring = progress.restoring || owes_gap;
  return ClusterStore::Encode(changes, progress);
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
      if (first > seq && first <= record.seq) image.places[sink] = {index.end(), first - 1};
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

EventState ConvertStateV1(const EventFormat& format, std::string_view ahead,
                          std::string_view bytes) {
  Union events;
  if (Decoder history(ahead); !ahead.empty()) ReadHistory(history, events);
  Decoder in(bytes);
  EventState state{.origin = {std::string(in.Text()), std::string(in.Text())}};
  std::map<std::string, uint64_t> firsts;
  for (uint64_t left = in.Number(); left > 0; --left) {
    const std::string name(in.Text());
    std::string part = ReadSink(name, in.Text(), events, firsts[name]);
    if (name == "redis") {
      state.parts[ClusterStore::kPartName] = ConvertRedisPart(part);
    } else {
      state.parts[name] = std::move(part);
    }
  }
  const uint64_t last_seq = in.Number(UINT64_MAX / 2);
  ReadHistory(in, events);
  state.presence = in.rest();
  state.log = Merge(format, events, firsts, std::make_shared<Origin>(state.origin), last_seq);
  return state;
}

}  // namespace idlegate

#include "server/events/event_log.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace idlegate {
namespace {

// Senders of messages are paused while this many bytes wait for the store.
constexpr int64_t kMaxUnstoredMessages = int64_t{8} << 20;
// While the store fails, events other than messages are dropped past this many bytes.
constexpr uint64_t kMaxUnstored = uint64_t{16} << 20;
// A large message is written this much in each turn of the loop.
constexpr size_t kWrittenPerTurn = size_t{512} << 10;

}  // namespace

EventLog::EventLog(EventLoop& loop, const EventFormat& format, const Config& config,
                   std::function<void()> on_change)
    : loop_(loop),
      format_(format),
      state_(config.state),
      config_(config.events),
      on_change_(std::move(on_change)),
      storage_(loop, index_, {[this] { return CurrentPlaces(); }, on_change_}) {}

void EventLog::Open() {
  try {
    Prepare({});
  } catch (const StateDirectory::InUse&) {
    throw;
  } catch (const std::runtime_error& error) {
    unusable_ = error.what();
    spdlog::error("{}; it is left as it is, and messages are paused until a restart", unusable_);
  }
}

void EventLog::Prepare(const std::string& directory) {
  if (std::exchange(prepared_, true)) return;
  if (state_.empty() && !directory.empty()) {
    throw std::runtime_error(
        "state: the running gateway has a directory, which only a restart drops");
  }
  if (state_.empty()) return;
  storage_.Attach(state_, directory, config_.max_size);
  unread_store_ = !directory.empty();
  if (!unread_store_) ReadStore();
}

void EventLog::Start() {
  if (std::exchange(unread_store_, false)) ReadStore();
  sent_ahead_ = 0;
  storage_.set_paused(false);
}

void EventLog::ReadStore() {
  LogStore::Contents contents = storage_.ReadNow();
  for (const SegmentInfo& info : contents.segments) Adopt(info, nullptr);
  const Place end{index_.end(), contents.segments.empty() ? 0 : contents.segments.back().last_seq};
  for (Consumer* consumer : consumers_) {
    const auto stored = contents.places.extract(consumer->name);
    const bool behind = stored && stored.mapped().position < end.position;
    consumer->Resume(behind ? stored.mapped() : SinkPlace{end});
  }
  for (const auto& [sink, place] : contents.places) {
    if (place.position >= end.position) continue;
    spdlog::warn("{} is no longer a sink, so up to {} events that waited for it are given up", sink,
                 EventsAfter(place));
  }
}

// Origins are compared by address, so equal ones must share one object.
void EventLog::Adopt(SegmentInfo info, std::shared_ptr<std::string> bytes) {
  const auto& segments = index_.segments();
  if (*info.origin == *format_.own_origin()) {
    info.origin = format_.own_origin();
  } else if (!segments.empty() && *info.origin == *segments.rbegin()->second.origin) {
    info.origin = segments.rbegin()->second.origin;
  }
  index_.Adopt(info, std::move(bytes));
}

void EventLog::Settle() {
  const bool store_works = storage_.trouble().empty();
  if (writer_.busy() && (!store_works || index_.unstored_bytes() < kMaxUnstoredMessages)) {
    writer_.Continue(kWrittenPerTurn);
    continue_.SetAt(loop_.Now());
  }
  const uint64_t taken = SlowestPosition(false);
  // On a full disk the history gives way to what is yet to be delivered.
  const uint64_t history = store_works ? HistoryLength() : 0;
  index_.Trim({.taken = taken,
               .messages_from = SlowestPosition(true),
               .origin = format_.own_origin(),
               .history_from = last_seq() + 1 - history,
               .max_bytes = max_bytes(),
               .max_unstored = store_works ? UINT64_MAX : kMaxUnstored});
  index_.Evict(taken);
  storage_.Schedule(taken);

  // A sink that takes a little at a time must not make readiness flap.
  const bool full = RoomInLog() <= (full_ ? static_cast<int64_t>(max_bytes() / 16) : 0);
  if (std::exchange(full_, full) == full) return;
  full_log_.Warn(loop_.Now(), [full] {
    return full ? "the event log is full, so senders of messages take turns"
                : "the event log has room again";
  });
}

uint64_t EventLog::Finish() {
  writer_.Continue(SIZE_MAX);
  const uint64_t undelivered_from = SlowestPosition(true);
  if (!storage_.durable()) return MessagesAfter(undelivered_from);
  if (storage_.WriteNow(LogStorage::History::kLeftOut)) return 0;
  for (const uint64_t begin : index_.in_memory()) {
    const Segment& segment = index_.segments().at(begin);
    if (segment.stored < segment.end)
      return MessagesAfter(std::max(undelivered_from, segment.stored));
  }
  return 0;
}

uint64_t EventLog::MessagesAfter(uint64_t position) {
  uint64_t count = 0;
  for (const auto& [begin, segment] : index_.segments()) {
    if (segment.end <= position || segment.messages == 0) continue;
    const LogStorage::Bytes bytes = storage_.LoadNow(segment);
    std::string_view rest =
        bytes ? std::string_view(*bytes).substr(std::max(position, begin) - begin) : "";
    while (const std::optional<Record> record = Record::Read(rest)) {
      if (record->type == EventType::kMessage && record->ends) ++count;
      rest.remove_prefix(record->size());
    }
  }
  return count;
}

uint64_t EventLog::max_bytes() const {
  return storage_.durable() ? config_.max_size : kMaxBytesInMemory;
}

uint64_t EventLog::SlowestPosition(bool of_keepers) const {
  uint64_t position = index_.end();
  for (const Consumer* consumer : consumers_) {
    if (!of_keepers || consumer->keeps_messages)
      position = std::min(position, consumer->place.position);
  }
  return position;
}

// The last eighth is for other events, and for the last messages of clients that hang up.
int64_t EventLog::RoomInLog() const {
  const uint64_t waiting = index_.BytesIn(index_.MessageSpan(SlowestPosition(true)));
  return static_cast<int64_t>(max_bytes() / 8 * 7) - static_cast<int64_t>(waiting);
}

EventLog::Room EventLog::room() const {
  if (!unusable_.empty() || !storage_.trouble().empty()) return {};
  const auto unwritten = static_cast<int64_t>(writer_.waiting_bytes());
  const int64_t on_the_way = kMaxUnstoredMessages - static_cast<int64_t>(index_.unstored_bytes());
  const int64_t in_log = RoomInLog();
  const auto reserve = static_cast<int64_t>(max_bytes() / 16);
  return {std::min(in_log, on_the_way) - unwritten,
          std::min(in_log + reserve, on_the_way) - unwritten};
}

std::string_view EventLog::Obstacle() const {
  if (!unusable_.empty()) return unusable_;
  if (!storage_.trouble().empty()) return storage_.trouble();
  return full_ ? "the event log is full" : "";
}

uint64_t EventLog::HistoryLength() const {
  return std::min<uint64_t>(std::max(config_.history, followed_ ? kFollowedEvents : 0), last_seq());
}

uint64_t EventLog::HistoryFloor() const {
  const uint64_t floor = last_seq() - HistoryLength();
  for (const auto& [begin, segment] : index_.segments()) {
    if (segment.origin != format_.own_origin()) continue;
    return std::max(floor, segment.dropped ? segment.last_seq : segment.first_seq - 1);
  }
  return floor;
}

uint64_t EventLog::HistoryBytes() const {
  const uint64_t floor = HistoryFloor();
  return floor == last_seq() ? 0 : index_.BytesIn({PositionNear(floor), index_.end()});
}

uint64_t EventLog::PositionNear(uint64_t seq) const {
  uint64_t position = index_.end();
  for (auto at = index_.segments().rbegin(); at != index_.segments().rend(); ++at) {
    if (at->second.origin != format_.own_origin() || at->second.last_seq <= seq) break;
    position = at->first;
  }
  return position;
}

uint64_t EventLog::EventsAfter(Place place) const {
  uint64_t count = 0;
  const auto& segments = index_.segments();
  const Segment* before = nullptr;
  auto at = segments.lower_bound(place.position);
  if (at != segments.begin()) before = &std::prev(at)->second;
  uint64_t seq = place.seq;
  if (before != nullptr && before->end > place.position) --at;
  for (; at != segments.end(); before = &at->second, seq = before->last_seq, ++at) {
    const Segment& segment = at->second;
    if (before == nullptr || before->origin != segment.origin) seq = segment.first_seq - 1;
    if (!segment.dropped) count += segment.last_seq - std::min(seq, segment.last_seq);
  }
  return count;
}

Places EventLog::CurrentPlaces() const {
  Places places;
  for (const Consumer* consumer : consumers_)
    places[consumer->name] = {consumer->place, consumer->types};
  return places;
}

LogImage EventLog::ExportAhead() {
  // Storing the history here keeps it out of the pause. Export() reports a failure that lasts.
  if (storage_.durable()) storage_.WriteNow(LogStorage::History::kStored);
  LogImage image = Image(0);
  sent_ahead_ = index_.end();
  return image;
}

LogImage EventLog::Export() {
  writer_.Continue(SIZE_MAX);
  storage_.set_paused(true);
  if (storage_.durable() && !storage_.WriteNow(LogStorage::History::kStored)) {
    throw std::runtime_error(storage_.trouble());
  }
  return Image(sent_ahead_);
}

LogImage EventLog::Image(uint64_t bytes_from) {
  LogImage image{storage_.directory_id(), {}, CurrentPlaces(), last_seq()};
  if (storage_.durable()) return image;
  for (const auto& [begin, segment] : index_.segments()) {
    const bool wanted = !segment.dropped && segment.end > bytes_from;
    image.parts.push_back({segment, wanted ? storage_.LoadNow(segment) : nullptr});
  }
  return image;
}

// The imported events go behind whatever the directory holds from earlier runs.
void EventLog::Import(LogImage image) {
  Prepare(image.directory);
  writer_.set_last_seq(image.last_seq);
  if (!image.directory.empty()) return;
  const uint64_t own_end = index_.end();
  const uint64_t first = image.parts.empty() ? 0 : image.parts.front().info.begin;
  for (auto& [info, bytes] : image.parts) {
    const uint64_t size = info.size();
    if (info.begin - first + own_end != index_.end() || info.end <= info.begin ||
        size > UINT64_MAX / 4 - index_.end() ||
        (!info.dropped && (!bytes || bytes->size() != size))) {
      throw std::runtime_error("event data holds an impossible log");
    }
    info.begin = index_.end();
    info.end = info.begin + size;
    if (info.dropped) index_.edits.changed.insert(info.begin);
    Adopt(info, info.dropped ? nullptr : std::const_pointer_cast<std::string>(bytes));
  }
  for (Consumer* consumer : consumers_) {
    if (consumer->place.position < own_end) continue;
    const auto given = image.places.find(consumer->name);
    SinkPlace place{{index_.end(), last_seq()}};
    if (given != image.places.end() && given->second.position - first < index_.end() - own_end) {
      place = given->second;
      place.position += own_end - first;
    }
    consumer->Resume(place);
  }
}

}  // namespace idlegate

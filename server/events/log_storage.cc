#include "server/events/log_storage.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <filesystem>
#include <future>

namespace idlegate {
namespace {

using namespace std::chrono_literals;

// A message is promised to outlast a crash 100 ms after it was read.
constexpr Duration kWriteDelay = 30ms;
constexpr Duration kRetryDelay = 1s;
constexpr Duration kLongestWait = 5s;
constexpr uint64_t kUndeliveredInMemory = uint64_t{4} << 20;

std::unique_ptr<LogStore> InMemory() {
  return std::make_unique<LogStore>(LogStore::kInMemory, kUndeliveredInMemory);
}

}  // namespace

LogStorage::LogStorage(EventLoop& loop, LogIndex& index, Hooks hooks)
    : loop_(loop), index_(index), hooks_(std::move(hooks)), open_(InMemory) {}

LogStorage::~LogStorage() {
  thread_.loop().Post([this] { store_.reset(); });
}

void LogStorage::Attach(const std::string& path, const std::string& predecessor,
                        uint64_t max_bytes) {
  try {
    StateDirectory directory(path);
    if (!predecessor.empty() && predecessor != directory.Id()) {
      throw std::runtime_error(
          "the running gateway uses another directory, which only a restart changes");
    }
    directory.Lock(!predecessor.empty());
    const std::string file = directory.File("events.db");
    const Opener open = [file, max_bytes] { return LogStore::Open(file, max_bytes / 8); };
    empty_ = predecessor.empty() && std::filesystem::file_size(file) == 0;
    std::unique_ptr<LogStore> store;
    try {
      store = open();
      store->Read();
    } catch (const Database::Error&) {
      // An empty file has nothing to read, so on a full disk its tables can be made later.
      if (!empty_) throw;
    }
    thread_.loop().Post([this, open, store = std::move(store)]() mutable {
      open_ = open;
      store_ = std::move(store);
    });
    directory_ = std::move(directory);
    path_ = path;
  } catch (const StateDirectory::InUse&) {
    throw;
  } catch (const std::runtime_error& error) {
    throw std::runtime_error("state: cannot use the event log in " + path + ": " + error.what());
  }
}

// The lock is released last, so that no other gateway starts while the file is still open.
void LogStorage::Detach() {
  paused_ = true;
  const auto directory = std::make_shared<std::optional<StateDirectory>>(std::move(directory_));
  directory_.reset();
  thread_.loop().Post([this, directory] {
    store_.reset();
    open_ = InMemory;
  });
}

LogStorage::Failure LogStorage::Call(const std::function<void(LogStore&)>& call) {
  try {
    if (!store_) store_ = open_();
    call(*store_);
    if (store_->ShouldBeReopened()) store_.reset();
    return std::nullopt;
  } catch (const Database::Error& error) {
    return error;
  }
}

void LogStorage::Ask(std::function<void(LogStore&)> call,
                     std::function<void(const Failure&)> done) {
  thread_.loop().Post([this, alive = std::weak_ptr(alive_), call = std::move(call),
                       done = std::move(done)]() mutable {
    loop_.Post([alive, failure = Call(call), done = std::move(done)] {
      if (!alive.expired()) done(failure);
    });
  });
}

// `call` must own what it uses, since a disk that hangs is not waited for.
LogStorage::Failure LogStorage::AskNow(std::function<void(LogStore&)> call) {
  const auto outcome = std::make_shared<std::promise<Failure>>();
  std::future<Failure> future = outcome->get_future();
  thread_.loop().Post([this, outcome, call = std::move(call)] { outcome->set_value(Call(call)); });
  if (future.wait_for(kLongestWait) == std::future_status::ready) return future.get();
  return Database::Error("the disk does not answer", false);
}

LogStore::Contents LogStorage::ReadNow() {
  if (empty_) return {};
  const auto contents = std::make_shared<LogStore::Contents>();
  if (const Failure failure = AskNow([contents](LogStore& store) { *contents = store.Read(); })) {
    Fail({failure->what(), true});
    return {};
  }
  stored_places_ = contents->places;
  if (!contents->segments.empty()) scheduled_end_ = stored_end_ = contents->segments.back().end;
  return std::move(*contents);
}

LogStorage::Bytes LogStorage::LoadNow(const Segment& segment) {
  if (Bytes bytes = segment.lent.lock()) return bytes;
  const auto bytes = std::make_shared<std::string>();
  const LogIndex::Range range{segment.begin, segment.end};
  const Failure failure = AskNow([bytes, range](LogStore& store) { *bytes = store.Load(range); });
  return failure || bytes->size() != segment.size() ? nullptr : bytes;
}

void LogStorage::Schedule(uint64_t taken) {
  taken_ = taken;
  if (damaged_) return;
  UpdateDeadlines();
  if (writing_ || paused_) return;
  const TimePoint now = loop_.Now();
  if (!trouble_.empty()) {
    if (!write_.armed()) write_.SetIn(kRetryDelay);
    return;
  }
  edits_due_ = HasEdits() ? std::min(edits_due_, now + kWriteDelay) : kNever;
  const TimePoint due = std::min(RecordsDue(), edits_due_);
  if (due <= now) return Write();
  due == kNever ? write_.Cancel() : write_.SetAt(due);
}

void LogStorage::UpdateDeadlines() {
  const uint64_t end = index_.end();
  if (std::exchange(scheduled_end_, end) != end && durable()) {
    const TimePoint now = loop_.Now();
    // While a write is overdue, later events share one deadline, which bounds the queue.
    if (!deadlines_.empty() && deadlines_.front().due <= now) {
      deadlines_.back().end = end;
    } else {
      deadlines_.push_back({end, now + kWriteDelay});
    }
  }
  while (!deadlines_.empty() && deadlines_.front().end <= taken_) deadlines_.pop_front();
}

TimePoint LogStorage::RecordsDue() const {
  if (!trouble_.empty() || index_.unstored_bytes() >= kWriteAtOnce) return TimePoint::min();
  return deadlines_.empty() ? kNever : deadlines_.front().due;
}

bool LogStorage::HasEdits() const {
  if (!undelivered_.empty() || !index_.edits.erased.empty()) return true;
  // A place matters only if a restart would deliver stored events from it.
  const auto has_events_left = [this](const auto& sink) {
    return sink.second.position < stored_end_;
  };
  return durable() && std::ranges::any_of(stored_places_, has_events_left) &&
         hooks_.places() != stored_places_;
}

void LogStorage::Write() {
  write_.Cancel();
  if (writing_ || paused_ || damaged_) return;
  // A hole that a sink has yet to reach must not be stored ahead of the events before it.
  const auto& holes = index_.edits.changed;
  const Segment* last_hole = holes.empty() ? nullptr : index_.Find(*holes.rbegin());
  writing_ = Gather(RecordsDue() <= loop_.Now() || (last_hole && last_hole->end > taken_));
  Ask([changes = writing_](LogStore& store) { store.Write(*changes); },
      [this, changes = writing_](const Failure& failure) {
        if (changes != writing_) return;
        Written(changes, failure);
        hooks_.on_change();
      });
}

LogStorage::Changes LogStorage::Gather(bool with_records) {
  auto changes = std::make_shared<LogStore::Changes>();
  const LogIndex::Edits edits = std::exchange(index_.edits, {});
  changes->erased = edits.erased;
  for (const uint64_t begin : edits.changed) {
    const auto hole = index_.segments().find(begin);
    if (hole == index_.segments().end()) continue;
    changes->holes.push_back(hole->second);
    index_.MarkHasRows(begin);
  }
  changes->undelivered = std::exchange(undelivered_, {});
  changes->places = hooks_.places();
  edits_due_ = kNever;
  if (!with_records) return changes;

  deadlines_.clear();
  for (const uint64_t begin : index_.in_memory()) {
    const Segment& segment = index_.segments().at(begin);
    if (segment.stored == segment.end || (!durable() && index_.IsOpen(segment))) continue;
    const std::string_view fresh = std::string_view(*segment.held).substr(segment.stored - begin);
    changes->records.push_back({segment, fresh, segment.held});
    index_.MarkHasRows(begin);
  }
  return changes;
}

void LogStorage::Written(const Changes& changes, const Failure& failure) {
  writing_.reset();
  if (!failure) {
    for (const auto& records : changes->records) {
      index_.MarkStored(records.segment.begin, records.segment.end);
      stored_end_ = std::max(stored_end_, records.segment.end);
    }
    stored_places_ = changes->places;
    if (!damaged_ && !std::exchange(trouble_, {}).empty())
      spdlog::info("the event log is written again");
    return;
  }
  TakeBack(*changes);
  Fail(*failure);
}

void LogStorage::TakeBack(const LogStore::Changes& changes) {
  LogIndex::Edits& edits = index_.edits;
  edits.erased.insert(edits.erased.end(), changes.erased.begin(), changes.erased.end());
  for (const SegmentInfo& hole : changes.holes) edits.changed.insert(hole.begin);
  if (changes.committed) return;
  undelivered_.insert(undelivered_.begin(), changes.undelivered.begin(), changes.undelivered.end());
}

bool LogStorage::WriteNow(History history) {
  if (damaged_) return false;
  if (history == History::kStored) index_.UncacheHistory();
  // A write under way is done again, which does no harm but to the events that were set aside.
  if (const Changes unknown = std::exchange(writing_, nullptr)) {
    if (!unknown->undelivered.empty()) AskNow([](LogStore&) {});
    TakeBack(*unknown);
  }
  const Changes changes = Gather(true);
  const Failure failure = AskNow([changes](LogStore& store) { store.Write(*changes); });
  Written(changes, failure);
  return !failure;
}

void LogStorage::Load(const Segment& segment, std::function<void(Bytes)> done) {
  auto& waiting = loading_[segment.begin];
  waiting.push_back(std::move(done));
  if (waiting.size() > 1) return;
  const auto bytes = std::make_shared<std::string>();
  const LogIndex::Range range{segment.begin, segment.end};
  Ask([bytes, range](LogStore& store) { *bytes = store.Load(range); },
      [this, bytes, range](const Failure& failure) { Loaded(range, bytes, failure); });
}

void LogStorage::Loaded(LogIndex::Range range, Bytes bytes, const Failure& failure) {
  Segment* segment = index_.Find(range.first);
  if (segment == nullptr || segment->dropped || segment->begin != range.first) {
    bytes.reset();
  } else if (failure || bytes->size() != segment->size()) {
    bytes.reset();
    segment->unreadable = true;
    // Nothing is erased from here on, so a restart finds all that can still be read.
    Fail({failure ? failure->what() : "it is damaged", true});
    hooks_.on_change();
  } else {
    segment->lent = bytes;
  }
  const auto waiting = loading_.extract(range.first);
  for (const auto& done : waiting.mapped()) done(bytes);
}

void LogStorage::Condemn(uint64_t begin) {
  if (Segment* segment = index_.Find(begin)) segment->unreadable = true;
  Fail({"it is damaged", true});
}

void LogStorage::ReadUndelivered(uint64_t after, std::function<void(LogStore::Lines)> done) {
  if (!undelivered_.empty()) Write();
  const auto lines = std::make_shared<LogStore::Lines>();
  Ask([lines, after](LogStore& store) { *lines = store.ReadUndelivered(after); },
      [lines, done = std::move(done)](const Failure&) { done(std::move(*lines)); });
}

void LogStorage::Fail(const Database::Error& error) {
  if (damaged_) return;
  damaged_ = error.damage;
  const std::string trouble = "cannot use the event log in " + path_ + ": " + error.what();
  if (std::exchange(trouble_, trouble) == trouble) return;
  spdlog::error(
      "{}; messages are paused until {}", trouble,
      damaged_ ? "the file is mended or removed, and the gateway restarted" : "it can be written");
}

}  // namespace idlegate

#include "server/admin/event_streams.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/admin/parameters.h"
#include "server/events/cursor.h"
#include "server/hub/event_hub.h"
#include "server/net/byte_queue.h"

namespace idlegate::admin {
namespace {

// Readers are woken a few at a time. That gathers events into fewer writes, and spares the workers
// the moment in which every reader on this machine wants a core.
constexpr size_t kReadersPerWake = 4;
constexpr std::chrono::milliseconds kWakeInterval{4};
// Proxies close a stream that says nothing, and only a write finds a reader whose host has gone.
constexpr std::chrono::seconds kKeepAliveInterval{15};

class UndeliveredLines final : public BodyStream,
                               public std::enable_shared_from_this<UndeliveredLines> {
 public:
  explicit UndeliveredLines(LogStorage& storage) : storage_(storage) {}

  std::optional<size_t> Read(std::span<char> into) override {
    if (unsent_.empty() && ended_) return std::nullopt;
    if (unsent_.empty() && !std::exchange(loading_, true)) {
      storage_.ReadUndelivered(after_, [weak = weak_from_this()](LogStore::Lines lines) {
        if (const auto self = weak.lock()) self->Take(std::move(lines));
      });
    }
    const size_t size = unsent_.view().copy(into.data(), into.size());
    unsent_.Take(size);
    return size;
  }

 private:
  void Take(LogStore::Lines lines) {
    loading_ = false;
    ended_ = lines.text.empty();
    after_ = lines.after;
    unsent_ = ByteQueue(std::move(lines.text));
    wake();
  }

  LogStorage& storage_;
  uint64_t after_ = 0;
  bool loading_ = false;
  bool ended_ = false;
  ByteQueue unsent_;
};

}  // namespace

// It copies one record at a time, so a large event is held only in the log.
class EventStreams::Reader final : public BodyStream {
 public:
  Reader(EventStreams& streams, uint64_t after)
      : streams_(streams), cursor_(streams.events_.log(), [this] { wake(); }), sent_(after) {
    cursor_.MoveAfter(after);
    // With an id from the start, a reader that reconnects before its first event misses nothing.
    unsent_.Append(fmt::format("retry: 1000\nid: {}:{}\n\n", streams.events_.boot(), after));
    streams_.Add(this);
  }
  ~Reader() override { streams_.Remove(this); }

  std::optional<size_t> Read(std::span<char> into) override {
    if (unsent_.empty()) Refill(into.size());
    if (unsent_.empty() && sent_ >= last_) return std::nullopt;
    const size_t size = unsent_.view().copy(into.data(), into.size());
    unsent_.Take(size);
    return size;
  }

  void SendComment() {
    if (unsent_.empty() && !in_event_) unsent_.Append(":\n\n");
    wake();
  }

  void EndAfter(uint64_t seq) {
    last_ = std::min(last_, seq);
    wake();
  }

 private:
  void Refill(size_t size) {
    const std::string id = "id: " + streams_.events_.boot() + ":";
    while (sent_ < last_ && unsent_.size() < size) {
      const Cursor::Piece* piece = cursor_.Next();
      if (piece == nullptr) return;
      // The rest of this event has been dropped. A reader discards one that its stream ends in.
      if (piece->begins && in_event_) {
        last_ = 0;
        return;
      }
      if (piece->type == EventType::kGap) ++streams_.gaps_;
      if (piece->begins) {
        unsent_.Append(id);
        unsent_.Append(fmt::format_int(piece->seq).c_str());
        unsent_.Append("\ndata: ");
      }
      unsent_.Append(piece->json);
      in_event_ = !piece->ends;
      if (in_event_) continue;
      unsent_.Append("\n\n");
      sent_ = piece->seq;
    }
  }

  EventStreams& streams_;
  Cursor cursor_;
  uint64_t sent_;
  uint64_t last_ = UINT64_MAX;
  bool in_event_ = false;
  ByteQueue unsent_;
};

EventStreams::EventStreams(EventLoop& loop, EventHub& events)
    : events_(events),
      wake_(loop, [this] { WakeNext(); }),
      keep_alive_(loop, [this] { KeepAlive(); }) {}

std::shared_ptr<BodyStream> EventStreams::Open(const std::optional<std::string>& last_event_id) {
  if (readers_.size() >= kMaxStreams) {
    throw HttpError(HttpStatus::kTooManyRequests,
                    fmt::format("{} event streams are open already", kMaxStreams));
  }
  const bool resumes = last_event_id && !last_event_id->empty();
  return std::make_shared<Reader>(*this,
                                  resumes ? ResumePoint(*last_event_id) : events_.last_seq());
}

std::shared_ptr<BodyStream> EventStreams::OpenUndelivered() {
  return std::make_shared<UndeliveredLines>(events_.log().storage());
}

void EventStreams::EndAll() {
  for (Reader* reader : readers_) reader->EndAfter(events_.last_seq());
}

uint64_t EventStreams::ResumePoint(std::string_view last_event_id) const {
  const size_t colon = last_event_id.find(':');
  const auto seq = ParseWholeNumber(last_event_id.substr(colon + 1));
  if (!seq) throw HttpError(HttpStatus::kBadRequest, "an event id is BOOT:SEQ or SEQ");
  // The reader of an earlier boot is told so by this one's `start`, or by a gap.
  const bool other_boot =
      colon != std::string_view::npos && last_event_id.substr(0, colon) != events_.boot();
  return other_boot || *seq > events_.last_seq() ? 0 : *seq;
}

void EventStreams::Add(Reader* reader) {
  if (readers_.empty()) {
    events_.Follow([this] { OnEvents(); });
    keep_alive_.SetIn(kKeepAliveInterval);
  }
  readers_.push_back(reader);
  RestartRound();
}

void EventStreams::Remove(Reader* reader) {
  std::erase(readers_, reader);
  RestartRound();
  if (!readers_.empty()) return;
  events_.Follow(nullptr);
  keep_alive_.Cancel();
}

// When readers come or go, a round of wakes that is under way could pass one over.
void EventStreams::RestartRound() {
  if (wakes_owed_ > 0) wakes_owed_ = readers_.size();
}

void EventStreams::OnEvents() {
  wakes_owed_ = readers_.size();
  if (!wake_.armed()) WakeNext();
}

void EventStreams::WakeNext() {
  if (wakes_owed_ == 0) return;
  for (size_t woken = 0; woken < kReadersPerWake && wakes_owed_ > 0; ++woken, --wakes_owed_) {
    last_woken_ = (last_woken_ + 1) % readers_.size();
    readers_[last_woken_]->wake();
  }
  wake_.SetIn(kWakeInterval);
}

void EventStreams::KeepAlive() {
  for (Reader* reader : readers_) reader->SendComment();
  keep_alive_.SetIn(kKeepAliveInterval);
}

}  // namespace idlegate::admin

// The one log of events, which every sink and reader follows at its own pace.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "server/events/event_writer.h"
#include "server/events/log_storage.h"
#include "server/net/log_limiter.h"

namespace idlegate {

// What passes between two processes in a takeover.
struct LogImage {
  struct Part {
    SegmentInfo info;
    std::shared_ptr<const std::string> bytes;  // Null if it is dropped, or was sent ahead.
  };

  std::string directory;    // The id of the state directory. Empty: the log is in `parts`.
  std::vector<Part> parts;  // In order.
  Places places;
  uint64_t last_seq = 0;
};

// Lives on the control loop.
class EventLog {
 public:
  static constexpr uint64_t kMaxBytesInMemory = uint64_t{32} << 20;
  // The history keeps at least this many events while a reader is connected.
  static constexpr size_t kFollowedEvents = 65536;

  // A sink, as the log sees it: events after its place are kept for it.
  class Consumer {
   public:
    // Goes on from where the sink was in the previous process.
    virtual void Resume(const SinkPlace& from) = 0;

    std::string name;
    EventTypes types;
    bool keeps_messages = false;
    Place place;  // It has delivered all before this.

   protected:
    ~Consumer() = default;
  };

  // Bytes of messages that may still be added.
  struct Room {
    int64_t usual = 0;
    int64_t last_messages = 0;  // For clients that have hung up.
  };

  // `on_change` is called when there may be more room or more to read, and must call Settle().
  EventLog(EventLoop& loop, const EventFormat& format, const Config& config,
           std::function<void()> on_change);

  void Add(Consumer& consumer) { consumers_.push_back(&consumer); }
  void Remove(Consumer& consumer) { std::erase(consumers_, &consumer); }

  // Opens `state`, or else logs why not and takes no messages. Throws only if it is in use.
  void Open();
  // Begins writing to the store: after Open(), or when a takeover is committed or given up.
  void Start();
  // Stores what is left. Returns how many messages are lost, as neither delivered nor stored.
  uint64_t Finish();

  // `body` is as EventFormat writes it.
  void Append(EventType type, std::string_view body) { writer_.Add(type, body); }
  void AppendMessage(std::string_view body, std::string payload) {
    writer_.Add(EventType::kMessage, body, std::move(payload));
  }
  // Publishes a gap over the next `count` numbers.
  void Skip(uint64_t count) { writer_.Skip(count); }
  // After new events or a sink's progress: drops what may go, and has the rest stored.
  void Settle();

  [[nodiscard]] uint64_t last_seq() const { return writer_.last_seq(); }
  [[nodiscard]] const auto& counts() const { return writer_.counts(); }
  // Some events have a number, and are not yet there to read.
  [[nodiscard]] bool writing() const { return writer_.busy(); }
  [[nodiscard]] Room room() const;
  // Why it takes no messages for now, or nothing.
  [[nodiscard]] std::string_view Obstacle() const;

  // Readers may ask for the events of this boot that follow this number.
  [[nodiscard]] uint64_t HistoryFloor() const;
  // The size of the segments that hold those events.
  [[nodiscard]] uint64_t HistoryBytes() const;
  // A position at or shortly before the event of this boot that follows `seq`.
  [[nodiscard]] uint64_t PositionNear(uint64_t seq) const;
  void set_followed(bool followed) { followed_ = followed; }
  [[nodiscard]] uint64_t EventsAfter(Place place) const;

  [[nodiscard]] const EventFormat& format() const { return format_; }
  [[nodiscard]] LogIndex& index() { return index_; }
  [[nodiscard]] const LogIndex& index() const { return index_; }
  [[nodiscard]] LogStorage& storage() { return storage_; }

  // A takeover, in the old process. The first is optional, and gives the bulk while sessions run.
  // The second throws std::runtime_error; it stops all writing until Start().
  LogImage ExportAhead();
  LogImage Export();
  // A takeover, in the new process. Each throws std::runtime_error.
  void Prepare(const std::string& directory);
  void Import(LogImage image);

 private:
  [[nodiscard]] uint64_t max_bytes() const;
  // How many of the latest events readers may ask for.
  [[nodiscard]] uint64_t HistoryLength() const;
  [[nodiscard]] uint64_t SlowestPosition(bool of_keepers) const;
  [[nodiscard]] int64_t RoomInLog() const;
  [[nodiscard]] Places CurrentPlaces() const;
  [[nodiscard]] uint64_t MessagesAfter(uint64_t position);
  void ReadStore();
  void Adopt(SegmentInfo info, std::shared_ptr<std::string> bytes);
  LogImage Image(uint64_t bytes_from);

  EventLoop& loop_;
  const EventFormat& format_;
  const std::string state_;
  const EventsConfig config_;
  LogIndex index_;
  EventWriter writer_{format_, index_};
  std::vector<Consumer*> consumers_;
  std::function<void()> on_change_;
  Alarm continue_{loop_, on_change_};
  LogStorage storage_;

  std::string unusable_;  // Why `state` is not used.
  bool prepared_ = false;
  bool unread_store_ = false;  // The old process of a takeover was still writing it.
  bool followed_ = false;
  bool full_ = false;
  LogLimiter full_log_;
  uint64_t sent_ahead_ = 0;  // ExportAhead() gave the log up to this position.
};

}  // namespace idlegate

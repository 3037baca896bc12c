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

  std::string directory;    // The id of the one that has it all. Empty: it is in `parts`.
  std::vector<Part> parts;  // In order.
  Places places;
  uint64_t last_seq = 0;
};

// Lives on the control loop.
class EventLog {
 public:
  static constexpr uint64_t kMaxBytesInMemory = uint64_t{32} << 20;
  // What the history keeps at least while it is followed.
  static constexpr size_t kFollowedEvents = 65536;

  // A sink's claim on the log.
  class Consumer {
   public:
    virtual void MoveTo(Place to) = 0;

    std::string name;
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
  // From here on it is written. For a fresh start, and at the commit of a takeover.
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
  // Of the segments that hold them.
  [[nodiscard]] uint64_t HistoryBytes() const;
  // At or shortly before the event of this boot that follows `seq`.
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
  // In the new one. Each throws std::runtime_error.
  void Prepare(const std::string& directory);
  void Import(LogImage image);

 private:
  [[nodiscard]] uint64_t max_bytes() const;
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
  uint64_t sent_ahead_ = 0;  // A position.
};

}  // namespace idlegate

// Reads the log's records in order, and tells of those that are gone by a gap.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "server/events/event_log.h"

namespace idlegate {

// It holds one segment at a time, which it shares with every other reader of that segment.
class Cursor {
 public:
  struct Piece : Record {
    OriginPtr origin;
    std::shared_ptr<const std::string> owner;  // Of `json`.
    uint64_t lost = 0;                         // How many events a gap of this cursor's covers.
  };

  // `on_ready` is called when a segment that had to be loaded is there.
  Cursor(EventLog& log, std::function<void()> on_ready);

  void MoveTo(Place place);
  // Goes to this boot's event after `seq`. If the history no longer has it, a gap comes first.
  void MoveAfter(uint64_t seq);

  // Null at the end of the log, and while a segment is being loaded. Good until the next call. An
  // event's pieces come in a row, but one that begins may come before the last has ended: that
  // event is lost.
  const Piece* Next();
  // The place after the last whole event that Next() gave.
  [[nodiscard]] Place place() const { return place_; }

 private:
  struct Loading {
    std::function<void()> on_ready;
    bool under_way = false;
    LogStorage::Bytes bytes;
  };

  // Returns false if it has to be loaded first.
  bool Enter(const Segment& segment);
  // Skips a segment that is gone. Returns whether `piece_` then holds a gap for it.
  bool PassOver(const SegmentInfo& missing);
  void MakeGap(const OriginPtr& origin, uint64_t from, uint64_t to);

  EventLog& log_;
  std::shared_ptr<Loading> loading_;
  Place place_;
  uint64_t position_ = 0;  // Of the next record.
  SegmentInfo segment_;
  Piece piece_;
  LogStorage::Bytes bytes_;  // Of `segment_`.
  OriginPtr origin_;         // Of `place_.seq`.
  bool in_event_ = false;
  uint64_t gap_from_ = 0;  // If not 0, a gap up to `place_.seq` comes first.
};

}  // namespace idlegate

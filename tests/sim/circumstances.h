// What has befallen the gateway as a whole, which is all that may excuse it.
#pragma once

#include <algorithm>
#include <vector>

#include "config/timeouts.h"

namespace idlegate::sim {

// The times at which something held. The last span may end in the future.
class Spans {
 public:
  // `from` is the present.
  void Add(TimePoint from, TimePoint until) {
    if (spans_.empty() || from > end()) spans_.push_back({from, until});
    spans_.back().until = std::max(end(), until);
  }
  void EndAt(TimePoint now) { spans_.back().until = now; }

  // Of the last span.
  [[nodiscard]] TimePoint start() const { return spans_.empty() ? kNever : spans_.back().from; }
  [[nodiscard]] TimePoint end() const { return spans_.empty() ? TimePoint() : spans_.back().until; }
  [[nodiscard]] bool Hold(TimePoint now) const { return now < end(); }
  // Whether one that lasted at least `length` touches this time.
  [[nodiscard]] bool Touch(TimePoint from, TimePoint until, Duration length = {}) const {
    return std::ranges::any_of(spans_, [&](const Span& span) {
      return span.from <= until && span.until >= from &&
             std::min(span.until, until) - span.from >= length;
    });
  }
  // `time`, or the end of the span that it falls in.
  [[nodiscard]] TimePoint Past(TimePoint time) const {
    for (const Span& span : spans_) {
      if (span.from <= time && time < span.until) return span.until;
    }
    return time;
  }

 private:
  struct Span {
    TimePoint from;
    TimePoint until;
  };

  std::vector<Span> spans_;
};

struct Circumstances {
  Spans stalls;
  Spans sinks_full;
  Spans at_cap;
  Spans hook_hangs;
  Spans refusing;
  Spans black_holed;
  Spans frozen;
  TimePoint taken_over_at;
  // In the latest freeze, when a client first pinged whose own backend had answered a ping before.
  TimePoint freeze_shown_at;
  TimePoint drained_at = kNever;
};

}  // namespace idlegate::sim

// What the hub passes to the next process in a takeover, and its form as bytes.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "server/events/event_log.h"

namespace idlegate {

struct EventState {
  static constexpr uint64_t kVersion = 2;

  Origin origin;
  LogImage log;
  // What each sink, and the cluster's store, needs besides its place in the log. By name.
  std::map<std::string, std::string, std::less<>> parts;
  std::string presence;
};

// The bulk of the log, which goes while sessions still run.
std::string EncodeAhead(const LogImage& ahead);
std::string Encode(const EventState& state);

// Reads this version and every earlier one. Each call throws std::runtime_error.
class EventStateReader {
 public:
  explicit EventStateReader(const EventFormat& format) : format_(format) {}

  // Returns the id of the directory that has the log, if one does.
  std::string ReadAhead(std::string_view bytes);
  EventState Read(std::string_view bytes);

 private:
  const EventFormat& format_;
  LogImage ahead_;
  std::string ahead_v1_;
};

}  // namespace idlegate

// Looks one host name up every second, and tells when it has moved.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "server/net/alarm.h"
#include "server/net/background.h"

namespace idlegate {

// Which addresses still belong to a name. Some names answer with another part of their addresses
// each time, so an absent one is given up only when a new one appears, or after kMemory.
class AddressHistory {
 public:
  static constexpr Duration kMemory = std::chrono::minutes(1);

  // Returns whether an address was given up.
  bool Record(const std::vector<std::string>& answer, TimePoint now);
  [[nodiscard]] bool Holds(const std::string& address) const;

 private:
  struct Entry {
    TimePoint seen;
    bool held;
  };

  std::map<std::string, Entry> entries_;
};

class NameWatch {
 public:
  // `on_lookup` follows each lookup, also one that failed.
  NameWatch(EventLoop& loop, std::string host, std::function<void(bool moved)> on_lookup);

  [[nodiscard]] bool looked_up() const { return looked_up_; }
  // The latest answer, which outlasts lookups that fail.
  [[nodiscard]] const std::vector<std::string>& addresses() const { return addresses_; }
  [[nodiscard]] const AddressHistory& history() const { return history_; }
  // Why the last lookup that failed did so.
  [[nodiscard]] const std::string& failure() const { return failure_; }

 private:
  void LookUp();
  void OnAnswer(std::future<std::vector<Address>> answer);

  EventLoop& loop_;
  std::string host_;
  std::function<void(bool)> on_lookup_;
  bool looked_up_ = false;
  std::vector<std::string> addresses_;
  AddressHistory history_;
  std::string failure_;
  Background background_{loop_};
  Alarm next_{loop_, [this] { LookUp(); }};
};

}  // namespace idlegate

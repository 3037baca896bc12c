// Keeps a script ready to run in Redis: one connection runs it, and one may hear other nodes.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "server/events/event_format.h"
#include "server/events/redis/connection.h"

namespace idlegate {

std::string MillisecondsWord(Duration duration);

class RedisLink {
 public:
  // How long other nodes wait for one that is silent.
  static constexpr Duration kLease = std::chrono::seconds(6);

  struct Handlers {
    std::function<void()> on_up;
    // After the handlers of the commands that were under way. It connects again by itself.
    std::function<void(const std::string& cause)> on_down;
    std::function<void(std::string_view message)> on_message;  // Optional.
  };

  // `script` runs after layout.lua.
  RedisLink(EventLoop& loop, const EventFormat& format, const RedisConfig& config,
            std::string_view script, Handlers handlers);

  // Does nothing the second time, until Stop().
  void Start();
  void Stop();
  void Fail(const std::string& cause);

  // The calls below may be made only while it is up.
  [[nodiscard]] bool up() const { return up_; }

  // Runs a verb of the script.
  void Run(std::string_view verb, RedisWords arguments, RedisConnection::Handler done);
  // See RedisConnection::SendLong().
  void RunLong(std::string_view verb, RedisWords arguments, LongWord last,
               RedisConnection::Handler done);
  // The reply is the number of subscribers that received it.
  void Tell(std::string_view boot, std::string message, RedisConnection::Handler done);
  void ExpectMessage(Duration limit) { subscriber_.Expect(limit); }

 private:
  void OnFailure(const std::string& cause);
  void Connect();
  void LoadScript();
  void Disconnect();
  [[nodiscard]] RedisWords Command(std::string_view verb, RedisWords arguments) const;
  [[nodiscard]] std::string Channel(std::string_view boot) const;

  const EventFormat& format_;
  RedisServer server_;
  std::string prefix_;
  std::string script_;
  Handlers handlers_;
  RedisConnection commands_;
  RedisConnection subscriber_;
  std::string script_id_;
  bool started_ = false;
  bool up_ = false;
  Alarm reconnect_;
};

}  // namespace idlegate

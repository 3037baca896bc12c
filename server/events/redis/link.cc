#include "server/events/redis/link.h"

#include <fmt/core.h>

#include "layout_script.h"

namespace idlegate {
namespace {

constexpr Duration kReconnectDelay = std::chrono::milliseconds(500);

// The commands that the connections send, and those that the scripts call.
constexpr std::string_view kCommandRights =
    "+select +subscribe +publish +script|load +evalsha +time +info +memory|usage +exists +expire "
    "+persist +del +get +set +hget +hmget +hset +hdel +hexists +sadd +sismember +zadd +zrem "
    "+zscore "
    "+zcard +zcount +zrangebyscore +zrangebylex +zrevrangebylex +zremrangebylex +xadd +xlen +xtrim "
    "+xrevrange +xinfo|groups";

// Inside a script, each release of Redis words it differently.
bool IsMissingRight(std::string_view error) {
  return error.starts_with("NOPERM") || error.find("ACL failure") != std::string_view::npos ||
         error.find("The user executing the script") != std::string_view::npos;
}

}  // namespace

std::string MillisecondsWord(Duration duration) {
  return std::to_string(std::chrono::ceil<std::chrono::milliseconds>(duration).count());
}

RedisLink::RedisLink(EventLoop& loop, const EventFormat& format, const RedisConfig& config,
                     std::string_view script, Handlers handlers)
    : format_(format),
      server_(loop, config),
      prefix_(config.prefix),
      script_(std::string(kLayoutScript).append(script)),
      handlers_(std::move(handlers)),
      commands_(loop, server_, std::bind_front(&RedisLink::OnFailure, this),
                [this](const RedisReply&) { Fail("it answered what was not asked"); }),
      subscriber_(loop, server_, std::bind_front(&RedisLink::OnFailure, this),
                  [this](const RedisReply& push) { handlers_.on_message(push[2].text); }),
      reconnect_(loop, [this] { Connect(); }) {}

void RedisLink::Start() {
  if (!std::exchange(started_, true)) Connect();
}

void RedisLink::Stop() {
  started_ = false;
  reconnect_.Cancel();
  Disconnect();
}

void RedisLink::Fail(const std::string& cause) {
  reconnect_.SetIn(kReconnectDelay);
  Disconnect();
  handlers_.on_down(cause);
}

void RedisLink::OnFailure(const std::string& cause) {
  if (!IsMissingRight(cause)) return Fail(cause);
  Fail(fmt::format("{0}; its user needs the ACL rights ~{1}:* &{1}:* {2}", cause, prefix_,
                   kCommandRights));
}

void RedisLink::Run(std::string_view verb, RedisWords arguments, RedisConnection::Handler done) {
  commands_.Send(Command(verb, std::move(arguments)), std::move(done));
}

void RedisLink::RunLong(std::string_view verb, RedisWords arguments, LongWord last,
                        RedisConnection::Handler done) {
  commands_.SendLong(Command(verb, std::move(arguments)), std::move(last), std::move(done));
}

RedisWords RedisLink::Command(std::string_view verb, RedisWords arguments) const {
  arguments.insert(arguments.begin(), {"EVALSHA", script_id_, "0", prefix_, format_.boot(),
                                       MillisecondsWord(kLease), std::string(verb)});
  return arguments;
}

void RedisLink::Tell(std::string_view boot, std::string message, RedisConnection::Handler done) {
  commands_.Send({"PUBLISH", Channel(boot), std::move(message)}, std::move(done));
}

void RedisLink::Connect() {
  if (!handlers_.on_message) return LoadScript();
  // Listening comes first, so that nothing said to this node after it joins is missed.
  subscriber_.Open();
  subscriber_.Send({"SUBSCRIBE", Channel(format_.boot())}, [this](const RedisReply* subscribed) {
    if (subscribed != nullptr) LoadScript();
  });
}

void RedisLink::LoadScript() {
  commands_.Open();
  commands_.Send({"SCRIPT", "LOAD", script_}, [this](const RedisReply* loaded) {
    if (loaded == nullptr) return;
    script_id_ = loaded->text;
    up_ = true;
    handlers_.on_up();
  });
}

void RedisLink::Disconnect() {
  up_ = false;
  subscriber_.Close();
  commands_.Close();
}

std::string RedisLink::Channel(std::string_view boot) const {
  return (prefix_ + ":inbox:").append(boot);
}

}  // namespace idlegate

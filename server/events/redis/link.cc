#include "server/events/redis/link.h"

#include "cluster_script.h"

namespace idlegate {
namespace {

constexpr Duration kReconnectDelay = std::chrono::milliseconds(500);

}  // namespace

RedisLink::RedisLink(EventLoop& loop, const EventFormat& format, const RedisConfig& config,
                     Handlers handlers)
    : format_(format),
      address_(RedisAddress::Parse(config.url)),
      prefix_(config.prefix),
      handlers_(std::move(handlers)),
      commands_(loop, std::bind_front(&RedisLink::Fail, this),
                [this](const RedisReply&) { Fail("it answered what was not asked"); }),
      subscriber_(loop, std::bind_front(&RedisLink::Fail, this),
                  [this](const RedisReply& push) { handlers_.on_message(push[2].text); }),
      reconnect_(loop, [this] { Connect(); }) {}

void RedisLink::Start() {
  if (!std::exchange(started_, true)) Connect();
}

void RedisLink::Stop() {
  started_ = true;
  reconnect_.Cancel();
  Disconnect();
}

void RedisLink::Fail(const std::string& cause) {
  reconnect_.SetIn(kReconnectDelay);
  Disconnect();
  handlers_.on_down(cause);
}

void RedisLink::Run(std::string_view verb, RedisWords arguments, RedisConnection::Handler done) {
  arguments.insert(arguments.begin(),
                   {"EVALSHA", script_id_, "0", prefix_, format_.boot(), std::string(verb)});
  commands_.Send(arguments, std::move(done));
}

void RedisLink::Tell(std::string_view boot, std::string message, RedisConnection::Handler done) {
  commands_.Send({"PUBLISH", Channel(boot), std::move(message)}, std::move(done));
}

void RedisLink::Connect() {
  // Listening comes first, so that nothing said to this node after it joins is missed.
  subscriber_.Open(address_);
  subscriber_.Send({"SUBSCRIBE", Channel(format_.boot())}, [this](const RedisReply* subscribed) {
    if (subscribed == nullptr) return;
    commands_.Open(address_);
    commands_.Send({"SCRIPT", "LOAD", kClusterScript}, [this](const RedisReply* loaded) {
      if (loaded == nullptr) return;
      script_id_ = loaded->text;
      up_ = true;
      handlers_.on_up();
    });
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

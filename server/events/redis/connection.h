// One pipelined connection to Redis. hiredis speaks the protocol, over a connection that libcurl
// makes: that gives TLS, and name lookups that do not block the loop.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/events/curl_driver.h"

struct redisReader;

namespace idlegate {

struct RedisAddress {
  // From a redis:// or rediss:// URL that the configuration has checked.
  static RedisAddress Parse(const std::string& url);

  std::string endpoint;  // As Transfer::Connect() takes it.
  std::string user;
  std::string password;
  std::string database;
};

struct RedisReply {
  // An empty reply where there is none, so that an odd answer does no harm.
  const RedisReply& operator[](size_t index) const;

  std::string text;
  int64_t number = 0;
  std::vector<RedisReply> items;
};

using RedisWords = std::vector<std::string>;

class RedisConnection {
 public:
  static constexpr Duration kPatience = std::chrono::seconds(2);

  // Gets nullptr if the connection closes first. The command may then have run, or not.
  using Handler = std::function<void(const RedisReply*)>;

  // `on_failure` must Close(). It is called for an error reply too, and after kPatience with no
  // progress. `on_push` gets what arrives unasked.
  RedisConnection(EventLoop& loop, std::function<void(const std::string& cause)> on_failure,
                  std::function<void(const RedisReply&)> on_push);
  ~RedisConnection();

  // Commands may follow at once.
  void Open(const RedisAddress& address);
  void Close();
  // Never calls back before it returns.
  void Send(const RedisWords& words, Handler done);
  // Fails unless something arrives within `limit`.
  void Expect(Duration limit) { silence_.SetIn(limit); }

 private:
  struct Pending {
    Handler done;
    bool secret;
  };

  void OnConnected(const Transfer::Outcome& outcome);
  void OnReady();
  void WatchSocket();
  CURLcode WriteSome();
  CURLcode ReadSome();
  void Dispatch();

  EventLoop& loop_;
  std::function<void(const std::string&)> on_failure_;
  std::function<void(const RedisReply&)> on_push_;
  // Its own, since libcurl takes an idle connection in a shared one for dead when data arrives.
  CurlDriver curl_;
  std::optional<Transfer> transfer_;
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_;
  int fd_ = -1;
  uint32_t watched_ = 0;
  std::deque<std::string> output_;
  size_t written_ = 0;  // Of the first of `output_`.
  std::deque<Pending> pending_;
  Alarm silence_;
};

}  // namespace idlegate

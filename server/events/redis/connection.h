// One pipelined connection to Redis. hiredis speaks the protocol, over a StreamClient's bytes.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "config/config.h"
#include "server/net/alarm.h"
#include "server/outbound/stream_client.h"

struct redisReader;

namespace idlegate {

// What the connections to one Redis share.
struct RedisServer {
  RedisServer(EventLoop& loop, const RedisConfig& config)
      : url(ServiceUrl::Parse(config.url)),
        has_certificate(!config.tls.certificate.empty()),
        streams(loop, thread, url, config.tls) {}

  const ServiceUrl url;
  const bool has_certificate;
  // Redis has its own thread, so that a burst of handshakes with a hook cannot delay the lease.
  LoopThread thread{"redis"};
  StreamClient streams;
};

struct RedisReply {
  // An index past the end gives an empty reply, so that a malformed answer does no harm.
  const RedisReply& operator[](size_t index) const;

  std::string text;
  int64_t number = 0;
  std::vector<RedisReply> items;
};

using RedisWords = std::vector<std::string>;

struct LongWord {
  std::string_view bytes;
  std::shared_ptr<const std::string> owner;
};

class RedisConnection {
 public:
  static constexpr Duration kPatience = std::chrono::seconds(2);

  // Gets nullptr if the connection closes first. The command may then have run, or not.
  using Handler = std::function<void(const RedisReply*)>;

  // `on_failure` must Close(). It is called for an error reply too, and after kPatience with no
  // progress. `on_push` gets what arrives unasked.
  RedisConnection(EventLoop& loop, RedisServer& server,
                  std::function<void(const std::string& cause)> on_failure,
                  std::function<void(const RedisReply&)> on_push);
  ~RedisConnection();

  // Commands may follow at once.
  void Open();
  void Close();
  // Never calls back before it returns.
  void Send(const RedisWords& words, Handler done);
  // Like Send(), for a command whose last word is too long to copy in one turn of the loop.
  // Nothing else may be sent before the reply.
  void SendLong(RedisWords words, LongWord last, Handler done);
  // Fails unless something arrives within `limit`.
  void Expect(Duration limit) { silence_.SetIn(limit); }

 private:
  enum class State : uint8_t { kClosed, kConnecting, kConnected, kAnswered };

  struct Pending {
    Handler done;
    bool secret;
  };

  void Await(Pending pending);
  void WritePiece();
  void OnProgress(std::string_view bytes);
  void Dispatch();
  void Fail(std::string cause);

  RedisServer& server_;
  std::function<void(const std::string&)> on_failure_;
  std::function<void(const RedisReply&)> on_push_;
  State state_ = State::kClosed;
  StreamClient::StreamId stream_ = 0;
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_;
  std::deque<Pending> pending_;
  LongWord unwritten_;
  Alarm next_piece_;
  Alarm silence_;
};

}  // namespace idlegate

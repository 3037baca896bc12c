#include "server/events/redis/connection.h"

#include <hiredis/hiredis.h>

#include <algorithm>
#include <array>
#include <new>

namespace idlegate {
namespace {

constexpr size_t kPieceBytes = size_t{512} << 10;
constexpr Duration kPieceInterval = std::chrono::milliseconds(1);

RedisReply CopyReply(const redisReply& reply) {
  RedisReply copy{.number = reply.integer};
  if (reply.str != nullptr) copy.text.assign(reply.str, reply.len);
  for (size_t i = 0; i < reply.elements; ++i) copy.items.push_back(CopyReply(*reply.element[i]));
  return copy;
}

std::string FormatCommand(const RedisWords& words) {
  std::vector<const char*> starts;
  std::vector<size_t> sizes;
  for (const std::string& word : words) {
    starts.push_back(word.data());
    sizes.push_back(word.size());
  }
  char* bytes = nullptr;
  const auto size =
      redisFormatCommandArgv(&bytes, static_cast<int>(words.size()), starts.data(), sizes.data());
  if (size < 0) throw std::bad_alloc();
  const std::unique_ptr<char, void (*)(char*)> owner(bytes, redisFreeCommand);
  return {bytes, static_cast<size_t>(size)};
}

// An error can quote the command, so only those that are known not to are passed on.
std::string CauseOfRefusedLogin(const std::string& error) {
  constexpr auto kQuoteNothing = std::to_array<std::string_view>(
      {"DENIED ", "ERR max number of clients", "ERR AUTH <password> called without"});
  const auto starts = [&](std::string_view start) { return error.starts_with(start); };
  return std::ranges::any_of(kQuoteNothing, starts) ? error : "the user or password was refused";
}

}  // namespace

const RedisReply& RedisReply::operator[](size_t index) const {
  static const RedisReply kNone;
  return index < items.size() ? items[index] : kNone;
}

RedisConnection::RedisConnection(EventLoop& loop, RedisServer& server,
                                 std::function<void(const std::string&)> on_failure,
                                 std::function<void(const RedisReply&)> on_push)
    : server_(server),
      on_failure_(std::move(on_failure)),
      on_push_(std::move(on_push)),
      reader_(nullptr, redisReaderFree),
      next_piece_(loop, [this] { WritePiece(); }),
      silence_(loop, [this] { on_failure_("no answer in time"); }) {}

RedisConnection::~RedisConnection() {
  pending_.clear();
  Close();
}

void RedisConnection::Open() {
  state_ = State::kConnecting;
  reader_.reset(redisReaderCreate());
  stream_ = server_.streams.Open({std::bind_front(&RedisConnection::OnProgress, this),
                                  std::bind_front(&RedisConnection::Fail, this)});
  const ServiceUrl& url = server_.url;
  if (!url.user.empty()) {
    Send({"AUTH", url.user, url.password}, nullptr);
  } else if (!url.password.empty()) {
    Send({"AUTH", url.password}, nullptr);
  }
  if (url.path.size() > 1) Send({"SELECT", url.path.substr(1)}, nullptr);
}

void RedisConnection::Close() {
  state_ = State::kClosed;
  server_.streams.Close(stream_);
  reader_.reset();
  unwritten_ = {};
  next_piece_.Cancel();
  silence_.Cancel();
  for (const Pending& pending : std::exchange(pending_, {})) {
    if (pending.done) pending.done(nullptr);
  }
}

void RedisConnection::Send(const RedisWords& words, Handler done) {
  server_.streams.Write(stream_, FormatCommand(words));
  Await({std::move(done), words.front() == "AUTH"});
}

void RedisConnection::SendLong(RedisWords words, LongWord last, Handler done) {
  constexpr std::string_view kSizeAndEndOfEmptyWord = "0\r\n\r\n";
  words.emplace_back();
  std::string head = FormatCommand(words);
  head.resize(head.size() - kSizeAndEndOfEmptyWord.size());
  server_.streams.Write(stream_, head + std::to_string(last.bytes.size()) + "\r\n");
  unwritten_ = std::move(last);
  Await({std::move(done), false});
  WritePiece();
}

void RedisConnection::Await(Pending pending) {
  pending_.push_back(std::move(pending));
  if (state_ >= State::kConnected && pending_.size() == 1) Expect(kPatience);
}

void RedisConnection::WritePiece() {
  server_.streams.Write(stream_, std::string(unwritten_.bytes.substr(0, kPieceBytes)));
  Expect(kPatience);
  if (unwritten_.bytes.size() > kPieceBytes) {
    unwritten_.bytes.remove_prefix(kPieceBytes);
    return next_piece_.SetIn(kPieceInterval);
  }
  unwritten_ = {};
  server_.streams.Write(stream_, "\r\n");
}

void RedisConnection::OnProgress(std::string_view bytes) {
  state_ = std::max(state_, bytes.empty() ? State::kConnected : State::kAnswered);
  // A failure shows when the next reply is taken.
  redisReaderFeed(reader_.get(), bytes.data(), bytes.size());
  Dispatch();
  if (state_ != State::kClosed) pending_.empty() ? silence_.Cancel() : Expect(kPatience);
}

// Redis hangs up without a word on a client whose TLS does not suit it.
void RedisConnection::Fail(std::string cause) {
  if (state_ == State::kConnected && !server_.url.tls) {
    cause += "; if this Redis expects TLS, use rediss://";
  } else if (state_ == State::kConnected && !server_.has_certificate) {
    cause += "; by default Redis demands a client certificate, which events.redis.tls gives";
  }
  on_failure_(cause);
}

void RedisConnection::Dispatch() {
  // A handler may close the connection.
  while (state_ != State::kClosed) {
    void* raw = nullptr;
    if (redisReaderGetReply(reader_.get(), &raw) != REDIS_OK) {
      return on_failure_("its answer is not in the protocol of Redis");
    }
    if (raw == nullptr) return;
    const bool error = static_cast<redisReply*>(raw)->type == REDIS_REPLY_ERROR;
    const RedisReply reply = CopyReply(*static_cast<redisReply*>(raw));
    freeReplyObject(raw);
    if (error) {
      // An error can quote the command.
      const bool secret = !pending_.empty() && pending_.front().secret;
      return on_failure_(secret ? CauseOfRefusedLogin(reply.text) : reply.text);
    }
    if (pending_.empty()) {
      on_push_(reply);
      continue;
    }
    const Handler done = std::move(pending_.front().done);
    pending_.pop_front();
    if (done) done(&reply);
  }
}

}  // namespace idlegate

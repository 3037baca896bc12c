#include "server/events/redis/connection.h"

#include <hiredis/hiredis.h>

#include <array>
#include <new>

namespace idlegate {
namespace {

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

}  // namespace

RedisAddress RedisAddress::Parse(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), CURLU_NON_SUPPORT_SCHEME);
  const auto part = [&](CURLUPart which, unsigned flags, const char* fallback) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, flags);
    const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
    return std::string(text != nullptr ? text : fallback);
  };
  const char* transport = part(CURLUPART_SCHEME, 0, "") == "rediss" ? "https://" : "http://";
  return {transport + part(CURLUPART_HOST, 0, "") + ":" + part(CURLUPART_PORT, 0, "6379"),
          part(CURLUPART_USER, CURLU_URLDECODE, ""), part(CURLUPART_PASSWORD, CURLU_URLDECODE, ""),
          part(CURLUPART_PATH, 0, "/").substr(1)};
}

const RedisReply& RedisReply::operator[](size_t index) const {
  static const RedisReply kNone;
  return index < items.size() ? items[index] : kNone;
}

RedisConnection::RedisConnection(EventLoop& loop,
                                 std::function<void(const std::string&)> on_failure,
                                 std::function<void(const RedisReply&)> on_push)
    : loop_(loop),
      on_failure_(std::move(on_failure)),
      on_push_(std::move(on_push)),
      curl_(loop),
      reader_(nullptr, redisReaderFree),
      silence_(loop, [this] { on_failure_("no answer in time"); }) {}

RedisConnection::~RedisConnection() {
  pending_.clear();
  Close();
}

void RedisConnection::Open(const RedisAddress& address) {
  constexpr Duration kConnectTimeout = std::chrono::seconds(10);
  reader_.reset(redisReaderCreate());
  transfer_.emplace(curl_, address.endpoint,
                    [this](const Transfer::Outcome& outcome) { OnConnected(outcome); });
  transfer_->Connect(kConnectTimeout);
  if (!address.user.empty()) {
    Send({"AUTH", address.user, address.password}, nullptr);
  } else if (!address.password.empty()) {
    Send({"AUTH", address.password}, nullptr);
  }
  if (!address.database.empty()) Send({"SELECT", address.database}, nullptr);
}

void RedisConnection::Close() {
  if (fd_ >= 0) loop_.Unwatch(std::exchange(fd_, -1));
  watched_ = 0;
  transfer_.reset();
  reader_.reset();
  output_.clear();
  written_ = 0;
  silence_.Cancel();
  for (const Pending& pending : std::exchange(pending_, {})) {
    if (pending.done) pending.done(nullptr);
  }
}

void RedisConnection::Send(const RedisWords& words, Handler done) {
  output_.push_back(FormatCommand(words));
  pending_.push_back({std::move(done), words.front() == "AUTH"});
  if (fd_ < 0) return;
  if (pending_.size() == 1) Expect(kPatience);
  // A failure shows again when the socket is next ready.
  if (output_.size() == 1) WriteSome();
  WatchSocket();
}

void RedisConnection::OnConnected(const Transfer::Outcome& outcome) {
  if (outcome.code != CURLE_OK) return on_failure_(outcome.Describe());
  curl_easy_getinfo(transfer_->handle(), CURLINFO_ACTIVESOCKET, &fd_);
  if (fd_ < 0) return on_failure_("the connection was closed");
  OnReady();
}

void RedisConnection::OnReady() {
  // What Redis said before it closed is worth more than the closing.
  const bool broken = ReadSome() != CURLE_AGAIN || WriteSome() != CURLE_AGAIN;
  Dispatch();
  if (fd_ < 0) return;
  if (broken) return on_failure_("the connection was closed");
  pending_.empty() ? silence_.Cancel() : Expect(kPatience);
  WatchSocket();
}

void RedisConnection::WatchSocket() {
  const uint32_t events = output_.empty() ? EPOLLIN : EPOLLIN | EPOLLOUT;
  if (std::exchange(watched_, events) != events) {
    loop_.Watch(fd_, events, [this](uint32_t) { OnReady(); });
  }
}

CURLcode RedisConnection::WriteSome() {
  while (!output_.empty()) {
    const std::string_view rest = std::string_view(output_.front()).substr(written_);
    size_t count = 0;
    const CURLcode code = curl_easy_send(transfer_->handle(), rest.data(), rest.size(), &count);
    if (code != CURLE_OK) return code;
    written_ += count;
    if (count == rest.size()) {
      output_.pop_front();
      written_ = 0;
    }
  }
  return CURLE_AGAIN;
}

CURLcode RedisConnection::ReadSome() {
  // To the end, since TLS may hold bytes that epoll cannot see.
  std::array<char, 16384> bytes;
  while (true) {
    size_t count = 0;
    const CURLcode code = curl_easy_recv(transfer_->handle(), bytes.data(), bytes.size(), &count);
    if (code != CURLE_OK) return code;
    if (count == 0 || redisReaderFeed(reader_.get(), bytes.data(), count) != REDIS_OK) {
      return CURLE_RECV_ERROR;
    }
  }
}

void RedisConnection::Dispatch() {
  // A handler may close the connection.
  while (fd_ >= 0) {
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
      return on_failure_(secret ? "the user or password was refused" : reply.text);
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

#include "server/outbound/stream_client.h"

#include <array>
#include <deque>
#include <optional>
#include <stdexcept>

#include "server/outbound/destination.h"

namespace idlegate {
namespace {

constexpr std::chrono::seconds kConnectTimeout{10};
constexpr const char* kClosedByPeer = "the connection was closed";

// libcurl makes a bare connection for any scheme that it knows.
ServiceUrl AsHttp(ServiceUrl url) {
  url.text = (url.tls ? "https://" : "http://") + url.host + ':' + url.port;
  return url;
}

}  // namespace

// The client's half on the other thread.
class StreamClient::Sockets {
 public:
  Sockets(EventLoop& loop, const ReturnPath<StreamClient>& client, const ServiceUrl& url,
          const ClientTlsConfig& tls)
      : loop_(loop),
        client_(client),
        destination_(loop, url, tls, [this](bool moved) { OnLookup(moved); }) {}

  ~Sockets() {
    while (!streams_.empty()) Close(streams_.begin()->first);
  }

  void Open(StreamId id) {
    streams_.try_emplace(id);
    if (destination_.ready()) Connect(id);
  }

  void Write(StreamId id, std::string bytes) {
    const auto found = streams_.find(id);
    if (found == streams_.end()) return;
    Stream& stream = found->second;
    stream.output.push_back(std::move(bytes));
    if (stream.fd < 0 || stream.output.size() > 1) return;
    // A failure shows again when the socket is next ready.
    WriteSome(stream);
    WatchSocket(id, stream);
  }

  void Close(StreamId id) {
    if (const auto stream = streams_.extract(id)) loop_.Unwatch(stream.mapped().fd);
  }

 private:
  struct Stream {
    std::optional<Transfer> transfer;
    int fd = -1;  // Set once it is connected.
    uint32_t watched = 0;
    std::deque<std::string> output;
    size_t written = 0;  // Of the first of `output`.
  };

  void End(StreamId id, std::string cause) {
    Close(id);
    client_.Post(&StreamClient::OnEnd, id, std::move(cause));
  }

  void OnLookup(bool moved) {
    for (auto next = streams_.begin(); next != streams_.end();) {
      const auto& [id, stream] = *next++;
      if (!stream.transfer || (moved && stream.fd < 0)) {
        Connect(id);
      } else if (moved && !destination_.IsAt(PeerAddress(*stream.transfer))) {
        End(id, "its name has moved to another address");
      }
    }
  }

  static std::string PeerAddress(const Transfer& transfer) {
    const char* address = nullptr;
    curl_easy_getinfo(transfer.handle(), CURLINFO_PRIMARY_IP, &address);
    return address != nullptr ? address : "";
  }

  void Connect(StreamId id) {
    std::optional<Transfer>& transfer = streams_.at(id).transfer;
    try {
      // Each stream has its own pool, since libcurl closes a pooled connection that receives data.
      transfer.emplace(std::make_shared<CurlDriver>(loop_), destination_.Target(),
                       [this, id](const HttpAnswer& outcome) { OnConnected(id, outcome.failure); });
      transfer->Connect(kConnectTimeout);
    } catch (const std::runtime_error& error) {
      End(id, error.what());
    }
  }

  void OnConnected(StreamId id, const std::string& failure) {
    if (!failure.empty()) return End(id, failure);
    Stream& stream = streams_.at(id);
    curl_easy_getinfo(stream.transfer->handle(), CURLINFO_ACTIVESOCKET, &stream.fd);
    stream.fd < 0 ? End(id, kClosedByPeer) : OnReady(id);
  }

  void OnReady(StreamId id) {
    Stream& stream = streams_.at(id);
    std::string input;
    CURLcode code = ReadSome(stream, input);
    if (code == CURLE_AGAIN) code = WriteSome(stream);
    // The peer's last bytes are passed on before the close, since they may say why it closed.
    client_.Post(&StreamClient::OnProgress, id, std::move(input));
    if (code == CURLE_AGAIN) return WatchSocket(id, stream);
    End(id, code == CURLE_GOT_NOTHING ? kClosedByPeer : stream.transfer->Describe(code));
  }

  void WatchSocket(StreamId id, Stream& stream) {
    const uint32_t events = stream.output.empty() ? EPOLLIN : EPOLLIN | EPOLLOUT;
    if (std::exchange(stream.watched, events) != events) {
      loop_.Watch(stream.fd, events, [this, id](uint32_t) { OnReady(id); });
    }
  }

  // Both return CURLE_AGAIN while the connection works.
  static CURLcode WriteSome(Stream& stream) {
    while (!stream.output.empty()) {
      const std::string_view rest = std::string_view(stream.output.front()).substr(stream.written);
      size_t count = 0;
      const CURLcode code =
          curl_easy_send(stream.transfer->handle(), rest.data(), rest.size(), &count);
      if (code != CURLE_OK) return code;
      stream.written += count;
      if (count == rest.size()) {
        stream.output.pop_front();
        stream.written = 0;
      }
    }
    return CURLE_AGAIN;
  }

  static CURLcode ReadSome(const Stream& stream, std::string& input) {
    // It reads until nothing is left, since TLS may buffer bytes that epoll cannot see.
    std::array<char, 16384> bytes;
    while (true) {
      size_t count = 0;
      const CURLcode code =
          curl_easy_recv(stream.transfer->handle(), bytes.data(), bytes.size(), &count);
      if (code != CURLE_OK) return code;
      if (count == 0) return CURLE_GOT_NOTHING;
      input.append(bytes.data(), count);
    }
  }

  EventLoop& loop_;
  ReturnPath<StreamClient> client_;
  Destination destination_;
  std::map<StreamId, Stream> streams_;
};

StreamClient::StreamClient(EventLoop& loop, LoopThread& thread, const ServiceUrl& url,
                           const ClientTlsConfig& tls)
    : sockets_(thread, ReturnPath(loop, self_), AsHttp(url), tls) {}

StreamClient::~StreamClient() = default;

StreamClient::StreamId StreamClient::Open(Handlers handlers) {
  streams_[++last_id_] = std::move(handlers);
  sockets_.Post(&Sockets::Open, last_id_);
  return last_id_;
}

void StreamClient::Write(StreamId id, std::string bytes) {
  sockets_.Post(&Sockets::Write, id, std::move(bytes));
}

void StreamClient::Close(StreamId id) {
  if (streams_.erase(id) != 0) sockets_.Post(&Sockets::Close, id);
}

void StreamClient::OnProgress(StreamId id, const std::string& bytes) {
  const auto stream = streams_.find(id);
  if (stream == streams_.end()) return;
  // The handler is copied, since it may close the stream.
  const auto on_progress = stream->second.on_progress;
  on_progress(bytes);
}

void StreamClient::OnEnd(StreamId id, const std::string& cause) {
  if (const auto stream = streams_.extract(id)) stream.mapped().on_end(cause);
}

}  // namespace idlegate

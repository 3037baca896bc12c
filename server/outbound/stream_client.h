// Makes TCP or TLS connections to one host. All that can take time is done on another thread.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "config/config.h"
#include "server/outbound/loop_thread.h"
#include "server/outbound/service_url.h"

namespace idlegate {

// Lives on `loop`, where the handlers run too, always in a later turn.
class StreamClient {
 public:
  using StreamId = uint64_t;

  struct Handlers {
    // Gets what has arrived. No bytes mean that it has connected, or has sent queued output.
    std::function<void(std::string_view bytes)> on_progress;
    // The last call. A stream also ends when the host's name moves away from its address.
    std::function<void(const std::string& cause)> on_end;
  };

  // Uses the host, port and `tls` of `url`. `thread` must outlive it.
  StreamClient(EventLoop& loop, LoopThread& thread, const ServiceUrl& url,
               const ClientTlsConfig& tls);
  ~StreamClient();

  // Writes may follow at once.
  StreamId Open(Handlers handlers);
  void Write(StreamId id, std::string bytes);
  // No handler is called after it. What the socket has not taken is dropped.
  void Close(StreamId id);

 private:
  class Sockets;

  void OnProgress(StreamId id, const std::string& bytes);
  void OnEnd(StreamId id, const std::string& cause);

  std::map<StreamId, Handlers> streams_;
  StreamId last_id_ = 0;
  std::shared_ptr<StreamClient*> self_ = std::make_shared<StreamClient*>(this);
  OnThread<Sockets> sockets_;
};

}  // namespace idlegate

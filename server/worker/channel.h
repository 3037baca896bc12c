// One socket of a connection: writing through TLS and the buffer, breaking, and closing.
#pragma once

#include <string_view>

#include "server/worker/context.h"

namespace idlegate {

// A short-lived view.
class Channel {
 public:
  Channel(Context& context, Connection& connection, Side side)
      : context_(context),
        connection_(connection),
        side_(side),
        fd_(connection.fds[side]),
        flags_(connection.flags[side]) {}

  // Registers the socket once. Output is watched only from when it first has to wait.
  bool Watch(bool output);
  void Note(uint32_t epoll_events);

  void Send(std::string_view plain);
  // Only to the client. Leaves `plain` empty, and copies none of what is shared in it.
  void Send(SharedQueue& plain);
  // Bytes that are ready for the wire.
  void SendRaw(std::string_view bytes);
  void Finish();
  // Writes what waits, if the socket has room. Returns whether any went.
  bool Flush();
  // Put off to the end of the work on a connection, since closing makes it needless.
  void SendWantedFin();
  [[nodiscard]] size_t Buffered() const;
  // Likewise, but for bytes that are shared, which are charged once for all who hold them.
  [[nodiscard]] size_t OwnMemory() const;
  bool OutputWaiting();
  SendProgress Progress();

  // `error` is a negative errno value.
  void MarkBroken(int error);
  void Close(bool reset, bool deferred);

 private:
  void SendNow(std::string_view plain);
  // Writes until the socket is full, and needs `unsent` to be empty. Returns whether any went.
  bool Drain(SharedQueue& plain);
  void DropUnsent();
  // Null unless some wait.
  [[nodiscard]] SharedQueue* shared_unsent() const {
    Wire* wire = connection_.wire.get();
    const bool waits = wire != nullptr && side_ == Side::kClient && !wire->shared_unsent.empty();
    return waits ? &wire->shared_unsent : nullptr;
  }
  [[nodiscard]] size_t unsent_size() const {
    return connection_.wire ? connection_.wire->unsent[side_].size() : 0;
  }
  // Returns how many bytes need not be kept.
  size_t Write(std::string_view bytes);
  [[nodiscard]] Dialling* dialling() const {
    return side_ == Side::kUpstream ? connection_.dialling() : nullptr;
  }

  Context& context_;
  Connection& connection_;
  Side side_;
  int& fd_;
  SocketFlags& flags_;
};

}  // namespace idlegate

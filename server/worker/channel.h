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
  // Bytes that are ready for the wire.
  void SendRaw(std::string_view bytes);
  void Finish();
  // Writes what waits, if the socket has room. Returns whether any went.
  bool Flush();
  // Put off to the end of the work on a connection, since closing makes it needless.
  void SendWantedFin();
  [[nodiscard]] size_t Buffered() const;
  bool OutputWaiting();
  SendProgress Progress();

  // `error` is a negative errno value.
  void MarkBroken(int error);
  void Close(bool reset, bool deferred);

 private:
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

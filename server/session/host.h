// What a session asks of whoever runs it. Nothing here says that a side is a socket.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "server/net/kernel.h"
#include "server/net/shared_queue.h"
#include "server/protocol/protocol.h"
#include "server/session/backends.h"

namespace idlegate {

// kGarbled: the transport could not decode the stream, as when TLS fails.
enum class StreamEnd : uint8_t { kClean, kReset, kUnreachable, kGarbled };

// A session has gone on with another upstream connection.
struct Move {
  Address from;
  Address to;
  bool clean = false;  // The old one cannot have lost a frame.
};

// No call may come back into the session: whatever follows from one is a later input.
class Host {
 public:
  // Takes all of `bytes`, and buffers what the side cannot take yet. Returns their size on the
  // wire.
  virtual size_t Send(Side to, std::string_view bytes) = 0;
  // Likewise, and leaves `frames` empty.
  virtual void SendToClient(SharedQueue& frames) = 0;
  [[nodiscard]] virtual size_t Buffered(Side to) const = 0;
  // Whether any output is buffered or unacknowledged. It is cheaper than Progress().
  virtual bool OutputWaiting(Side to) = 0;
  // Buffered bytes count as waiting.
  virtual SendProgress Progress(Side to) = 0;
  // A read may find something. Unread() is exact, but costs a system call.
  [[nodiscard]] virtual bool InputWaiting(Side from) const = 0;
  [[nodiscard]] virtual size_t Unread(Side from) const = 0;
  // How the side has ended its stream, if it has, however much is still unread before that end.
  [[nodiscard]] virtual std::optional<StreamEnd> HungUp(Side from) const = 0;
  [[nodiscard]] virtual Undelivered UndeliveredToUpstream() = 0;
  // Ends the stream, after what is buffered. Returns the size of that end on the wire.
  virtual size_t Finish(Side to) = 0;
  virtual void Release(Side side, bool reset) = 0;
  // Answered by Session::UpstreamConnected() or DialFailed().
  virtual void Dial() = 0;

  [[nodiscard]] virtual Backends& backends() = 0;

  // All sessions together hold `max_buffered`.
  [[nodiscard]] virtual bool Congested() const = 0;
  // It is this session's turn to finish a message past that limit.
  [[nodiscard]] virtual bool MayOverdraw() const = 0;
  // There is room to keep this much more of an opening.
  [[nodiscard]] virtual bool MayKeep(size_t size) = 0;
  // The event log has room for a message, and no other sender has waited longer.
  virtual bool MayPublish() = 0;
  // The session is about to close, so its messages may use the room that is kept for last ones.
  virtual void TakeLastMessages() = 0;
  // The id, as events have it.
  [[nodiscard]] virtual std::string SessionName() const = 0;
  // What a health check is told.
  [[nodiscard]] virtual bool Ready() const = 0;
  // Applies the listener's limits to the client's address, which is now final.
  virtual bool AdmitAddress() = 0;
  // Answered by Session::Authorized().
  virtual void Authorize(const Opening& opening) = 0;
  // Reserves the session's identity, for `duplicates: refuse`. Answered by Session::Claimed().
  virtual void Claim() = 0;
  virtual void DropClaim() = 0;

  // `reached` is false for a named client that ends before it has an upstream.
  virtual void ReportOpen(bool reached, Duration since_named) = 0;
  virtual void ReportMessage(std::string payload) = 0;
  virtual void ReportReconnect(const Move& move, CloseReason reason, Duration held) = 0;
  virtual void ReportClientFinished(CloseReason reason) = 0;
  virtual void ReportClose(CloseReason reason, std::string_view cause) = 0;
  // A health check, or a client that left without sending anything.
  virtual void ReportProbe() = 0;
  // A plain HTTP request has been admitted. It is not a session.
  virtual void ReportRequest() = 0;
  virtual void ReportFailedHandshake(CloseReason reason, std::string_view cause) = 0;

 protected:
  ~Host() = default;
};

}  // namespace idlegate

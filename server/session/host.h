// The effects of a session, which whoever runs it carries out.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "server/net/kernel.h"
#include "server/net/shared_queue.h"
#include "server/protocol/protocol.h"

namespace idlegate {

enum class StreamEnd : uint8_t { kClean, kReset, kUnreachable, kGarbled };

// Whether a session should ping its upstream, to learn if the whole backend has frozen.
enum class UpstreamProbe : uint8_t {
  kNone,
  kSample,  // Only to learn whether this connection answers pings.
  kCheck,   // The answer is awaited.
};

// No call may come back into the session: what follows from one is a later input.
class Host {
 public:
  // Takes all of `bytes`, and keeps what the socket will not.
  virtual void Send(Side to, std::string_view bytes) = 0;
  // Likewise, and leaves `frames` empty.
  virtual void SendToClient(SharedQueue& frames) = 0;
  [[nodiscard]] virtual size_t Buffered(Side to) const = 0;
  // Both count what is buffered as waiting too. The first is the cheaper.
  virtual bool OutputWaiting(Side to) = 0;
  virtual SendProgress Progress(Side to) = 0;
  [[nodiscard]] virtual bool InputWaiting(Side from) const = 0;
  // Exact where InputWaiting() is only a hint, and dearer.
  [[nodiscard]] virtual size_t Unread(Side from) const = 0;
  // How the side has ended its stream, if it has, however much is still unread before that end.
  [[nodiscard]] virtual std::optional<StreamEnd> HungUp(Side from) const = 0;
  // Ends the stream, after what is buffered.
  virtual void Finish(Side to) = 0;
  virtual void Release(Side side, bool reset) = 0;
  virtual void Dial() = 0;

  // These three are about the backend, which many sessions share. `answers` says whether this
  // session's own connection has ever answered a ping.
  virtual UpstreamProbe ProbeDue(bool answers) = 0;
  virtual void BackendHeard() = 0;
  virtual void WithdrawProbe(TimePoint asked) = 0;
  virtual TimePoint BackendSilentSince(TimePoint asked, bool answers) = 0;

  // The bytes that all sessions hold are at their cap.
  [[nodiscard]] virtual bool Congested() const = 0;
  // It is this session's turn to finish a message past that cap.
  [[nodiscard]] virtual bool MayOverdraw() const = 0;
  // The event log has room for a message, and no other sender has waited longer.
  virtual bool MayPublish() = 0;
  [[nodiscard]] virtual bool Ready() const = 0;
  // Applies the listener's limits to the client's address, which is now final.
  virtual bool AdmitAddress() = 0;
  virtual void Authorize(const Opening& opening) = 0;
  virtual void Claim() = 0;
  virtual void DropClaim() = 0;

  // `reached` is false for a named client that ends before it has an upstream.
  virtual void ReportOpen(bool reached, Duration since_named) = 0;
  virtual void ReportMessage(std::string payload) = 0;
  virtual void ReportClientFinished(CloseReason reason) = 0;
  virtual void ReportClose(CloseReason reason, std::string_view cause) = 0;
  virtual void ReportProbe() = 0;
  virtual void ReportFailedHandshake(CloseReason reason, std::string_view cause) = 0;

 protected:
  ~Host() = default;
};

}  // namespace idlegate

// Both ends of a TCP connection: the gateway's, as Linux behaves, and a peer's.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "server/net/byte_queue.h"
#include "server/net/kernel.h"

namespace idlegate::sim {

class FakeKernel;

struct FakeSocket {
  enum class End : uint8_t { kOpen, kFin, kReset };

  // The peer's side. PeerWrite() returns how much fitted.
  size_t PeerWrite(std::string_view bytes);
  std::string PeerRead(size_t limit = SIZE_MAX);
  // How the gateway's stream ended, once the peer has read all of it.
  [[nodiscard]] End PeerEnd() const { return received.empty() ? end_at_peer : End::kOpen; }
  void PeerFinish();
  // A whole close: whatever comes to it from now on is answered with a reset.
  void PeerClose();
  void PeerReset();
  // Carries this many more bytes towards the peer, where the link is what limits them.
  void Carry(size_t bytes);

  // The gateway's side.
  ssize_t Read(std::span<char> into);
  ssize_t Write(std::string_view bytes);
  void ShutdownWrite();
  void Close(bool reset);
  void Fail(int errno_value);
  [[nodiscard]] uint32_t Readiness() const;
  // When the kernel's keepalive probes give up on a peer that has vanished.
  [[nodiscard]] TimePoint ProbesEnd() const;
  // Raises an edge.
  void Wake();

  size_t input_capacity = 32 << 10;
  size_t send_capacity = 16 << 10;
  size_t receive_capacity = 8 << 10;  // The peer's.
  size_t link_allowance = SIZE_MAX;
  bool vanished = false;  // No packet passes, either way.

  ByteQueue input;
  ByteQueue unacknowledged;
  ByteQueue received;
  const TimePoint* clock = nullptr;
  TimePoint last_arrival;
  TimePoint last_read;  // By the gateway.
  TimePoint last_acknowledgement;
  TimePoint hung_up_at = kNever;  // When the peer's FIN or reset arrived.
  TimePoint died_at = kNever;
  TimePoint ended_at = kNever;  // When the gateway shut it down or closed it.
  TimePoint keepalive_since;
  size_t unread_at_hang_up = 0;
  uint64_t acknowledged = 0;
  bool resets_on_close = false;
  Duration keepalive = kOff;  // As set on this socket itself, not inherited.
  int error = 0;
  bool connecting = false;
  bool dead = false;  // A reset has come, or the connect failed.
  bool fin_in = false;
  bool fin_out = false;
  bool peer_closed = false;
  bool closed = false;
  bool wants_space = false;
  bool backlog_at_end = false;  // The gateway closed it with bytes unacknowledged.
  bool used = false;            // Set by each of the gateway's calls, for a simulation to clear.
  End end_at_peer = End::kOpen;

  Address peer_address;
  FakeKernel* watcher = nullptr;
  uint64_t token = 0;
  uint32_t interest = 0;
  bool edge = false;

 private:
  void HangUp();
  void Deliver();
  void ResetPeer();
};

}  // namespace idlegate::sim

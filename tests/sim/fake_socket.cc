#include "tests/sim/fake_socket.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "tests/sim/fake_kernel.h"

namespace idlegate::sim {

size_t FakeSocket::PeerWrite(std::string_view bytes) {
  if (vanished || dead || end_at_peer == End::kReset) return bytes.size();
  // As in Linux, this throws away what the gateway had left for the kernel to send.
  if (closed) {
    ResetPeer();
    return bytes.size();
  }
  bytes = bytes.substr(0, input_capacity - std::min(input.size(), input_capacity));
  if (bytes.empty()) return 0;
  input.Append(bytes);
  last_arrival = *clock;
  Wake();
  return bytes.size();
}

std::string FakeSocket::PeerRead(size_t limit) {
  std::string bytes(received.view().substr(0, limit));
  received.Take(bytes.size());
  Deliver();
  return bytes;
}

void FakeSocket::PeerFinish() {
  if (vanished || dead || std::exchange(fin_in, true)) return;
  HangUp();
}

void FakeSocket::PeerClose() {
  if (!received.empty()) return PeerReset();
  peer_closed = true;
  PeerFinish();
  Deliver();
}

void FakeSocket::PeerReset() {
  peer_closed = true;
  if (!vanished) Fail(fin_in ? EPIPE : ECONNRESET);
}

void FakeSocket::Carry(size_t bytes) {
  link_allowance = bytes;
  Deliver();
}

void FakeSocket::Fail(int errno_value) {
  if (std::exchange(dead, true)) return;
  error = errno_value;
  connecting = false;
  died_at = *clock;
  HangUp();
}

void FakeSocket::HangUp() {
  if (hung_up_at == kNever) {
    hung_up_at = *clock;
    unread_at_hang_up = input.size();
  }
  Wake();
}

// Linux sends no probe while it has bytes to retransmit.
TimePoint FakeSocket::ProbesEnd() const {
  if (!vanished || dead || closed || keepalive == kOff || !unacknowledged.empty()) return kNever;
  return std::max({last_arrival, last_acknowledgement, keepalive_since}) + 2 * keepalive;
}

void FakeSocket::Deliver() {
  if (vanished || dead || end_at_peer != End::kOpen) return;
  if (peer_closed && !unacknowledged.empty()) return PeerReset();
  const size_t size =
      std::min({unacknowledged.size(), receive_capacity - received.size(), link_allowance});
  received.Append(unacknowledged.view().substr(0, size));
  unacknowledged.Take(size);
  acknowledged += size;
  if (size != 0) last_acknowledgement = *clock;
  if (link_allowance != SIZE_MAX) link_allowance -= size;
  if (fin_out && unacknowledged.empty()) end_at_peer = End::kFin;
  if (wants_space && unacknowledged.size() <= send_capacity / 2) {
    wants_space = false;
    Wake();
  }
}

void FakeSocket::ResetPeer() {
  unacknowledged.Clear();
  if (!vanished && end_at_peer == End::kOpen) end_at_peer = End::kReset;
}

ssize_t FakeSocket::Read(std::span<char> into) {
  if (!input.empty()) {
    const size_t size = input.view().copy(into.data(), into.size());
    input.Take(size);
    last_read = *clock;
    return static_cast<ssize_t>(size);
  }
  if (fin_in) return 0;
  if (error != 0) return -std::exchange(error, 0);
  return dead ? 0 : -EAGAIN;
}

ssize_t FakeSocket::Write(std::string_view bytes) {
  if (error != 0) return -std::exchange(error, 0);
  if (dead || fin_out) return -EPIPE;
  if (connecting) return -EAGAIN;
  const size_t size = std::min(bytes.size(), send_capacity - unacknowledged.size());
  unacknowledged.Append(bytes.substr(0, size));
  wants_space = wants_space || size < bytes.size();
  Deliver();
  return size == 0 && !bytes.empty() ? -EAGAIN : static_cast<ssize_t>(size);
}

void FakeSocket::ShutdownWrite() {
  fin_out = true;
  ended_at = std::min(ended_at, *clock);
  Deliver();
}

void FakeSocket::Close(bool reset) {
  closed = true;
  backlog_at_end = !unacknowledged.empty();
  ended_at = std::min(ended_at, *clock);
  watcher = nullptr;
  if (reset || !input.empty()) return ResetPeer();
  ShutdownWrite();
}

uint32_t FakeSocket::Readiness() const {
  if (connecting) return 0;
  uint32_t events = 0;
  if (!input.empty()) events |= EPOLLIN;
  if (fin_in || dead) events |= EPOLLIN | EPOLLRDHUP;
  if (dead || (fin_in && fin_out)) events |= EPOLLHUP;
  if (error != 0) events |= EPOLLERR;
  if (dead || !wants_space) events |= EPOLLOUT;
  return events & (interest | EPOLLERR | EPOLLHUP);
}

void FakeSocket::Wake() {
  if (watcher != nullptr && !std::exchange(edge, true)) watcher->Raise(*this);
}

}  // namespace idlegate::sim

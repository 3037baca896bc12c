#include "tests/sim/fake_kernel.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "server/worker/connection_table.h"

namespace idlegate::sim {

FakeSocket& FakeNetwork::NewSocket() {
  FakeSocket& socket = sockets.emplace_back();
  socket.clock = &now;
  return socket;
}

int FakeNetwork::Install(FakeSocket& socket) {
  if (free_descriptors.empty()) {
    free_descriptors.push(descriptors.size());
    descriptors.push_back(nullptr);
  }
  const size_t index = free_descriptors.top();
  free_descriptors.pop();
  descriptors[index] = &socket;
  ++open_descriptors;
  return kFirstFd + static_cast<int>(index);
}

FakeSocket& FakeNetwork::At(int fd) {
  ++socket_calls;
  const auto index = static_cast<size_t>(fd - kFirstFd);
  Expect(index < descriptors.size() && descriptors[index] != nullptr, "used a closed descriptor");
  descriptors[index]->used = true;
  return *descriptors[index];
}

FakeSocket& FakeNetwork::Uninstall(int fd) {
  FakeSocket& socket = At(fd);
  if (on_close) on_close();
  descriptors[fd - kFirstFd] = nullptr;
  free_descriptors.push(fd - kFirstFd);
  --open_descriptors;
  return socket;
}

void FakeKernel::SetClient(uint32_t slot, FakeSocket& client) {
  clients_.resize(std::max<size_t>(clients_.size(), slot + 1));
  clients_[slot] = &client;
}

int FakeKernel::Watch(int fd, uint32_t events, uint64_t token) {
  if (fd < FakeNetwork::kFirstFd) {
    if ((events & EPOLLEXCLUSIVE) != 0) listener_token_ = token;
    return 0;
  }
  FakeSocket& socket = network_.At(fd);
  const bool is_new = socket.interest == 0;
  if (socket.watcher != this) socket.edge = false;
  socket.watcher = this;
  socket.token = token;
  socket.interest = events;
  const uint32_t slot = RefIn(token).slot;
  if (SideIn(token) == Side::kClient) {
    SetClient(slot, socket);
  } else if (is_new) {
    network_.on_dial(socket, *clients_.at(slot));
  }
  socket.Wake();
  return 0;
}

void FakeKernel::Unwatch(int) { listener_token_ = 0; }

size_t FakeKernel::Wait(std::span<epoll_event> events, TimePoint deadline) {
  size_t count = 0;
  if (listener_token_ != 0 && !network_.backlog.empty()) {
    events[count++] = {.events = EPOLLIN, .data = {.u64 = listener_token_}};
  }
  for (; count < events.size() && !edges_.empty(); edges_.pop_front()) {
    FakeSocket& socket = *edges_.front();
    if (socket.watcher != this) continue;
    socket.edge = false;
    uint32_t ready = socket.Readiness();
    if (network_.erratic && !socket.connecting && network_.random.OneIn(16)) ready |= EPOLLIN;
    if (ready != 0) events[count++] = {.events = ready, .data = {.u64 = socket.token}};
  }
  slept_ = count == 0 && deadline > network_.now;
  return count;
}

int FakeKernel::Accept(int, Address& peer) {
  if (network_.backlog.empty()) return -EAGAIN;
  FakeSocket& socket = *network_.backlog.front();
  network_.backlog.pop_front();
  peer = socket.peer_address;
  return network_.Install(socket);
}

int FakeKernel::Connect(const Address& to) {
  FakeSocket& socket = network_.NewSocket();
  socket.connecting = true;
  socket.peer_address = to;
  return network_.Install(socket);
}

void FakeKernel::KeepAlive(int fd, Duration idle) {
  FakeSocket& socket = network_.At(fd);
  if (std::exchange(socket.keepalive, idle) != idle) socket.keepalive_since = network_.now;
}

ssize_t FakeKernel::Read(int fd, std::span<char> into) {
  FakeSocket& socket = network_.At(fd);
  if (network_.erratic && socket.input.size() > 1 && network_.random.OneIn(4)) {
    // As if the rest were still on its way.
    into = into.first(network_.random.Between(1, std::min(into.size(), socket.input.size() - 1)));
    socket.Wake();
  }
  return socket.Read(into);
}

ssize_t FakeKernel::Write(int fd, std::string_view bytes) {
  FakeSocket& socket = network_.At(fd);
  if (network_.erratic && !bytes.empty() && !socket.dead && network_.random.OneIn(8)) {
    bytes = bytes.substr(0, network_.random.Between(0, bytes.size() - 1));
    socket.Wake();
    if (bytes.empty()) return -EAGAIN;
  }
  return socket.Write(bytes);
}

Spliced FakeKernel::Splice(int from, int to, std::span<char> unsent) {
  Spliced result{Read(from, unsent)};
  if (result.read <= 0) return result;
  const ssize_t written = Write(to, {unsent.data(), static_cast<size_t>(result.read)});
  if (written < 0 && written != -EAGAIN) result.write_error = static_cast<int>(written);
  const ssize_t sent = std::max<ssize_t>(written, 0);
  result.unsent = static_cast<size_t>(result.read - sent);
  std::memmove(unsent.data(), unsent.data() + sent, result.unsent);
  return result;
}

SendProgress FakeKernel::Progress(int fd) {
  const FakeSocket& socket = network_.At(fd);
  const size_t window = socket.receive_capacity - socket.received.size();
  return {.acknowledged = socket.acknowledged,
          .waiting = socket.unacknowledged.size(),
          .window = static_cast<uint32_t>(window),
          .unsent = static_cast<uint32_t>(socket.unacknowledged.size()),
          .window_closed = !socket.vanished && window == 0 && !socket.unacknowledged.empty(),
          .at = network_.now};
}

}  // namespace idlegate::sim

#include "server/worker/channel.h"

#include <array>
#include <cerrno>

namespace idlegate {

bool Channel::Watch(bool output) {
  constexpr uint32_t kInput = EPOLLIN | EPOLLRDHUP | EPOLLPRI | EPOLLET;
  flags_.watching_output = output;
  const uint64_t token = TokenFor(context_.table.RefOf(connection_), side_);
  return context_.kernel.Watch(fd_, output ? kInput | EPOLLOUT : kInput, token) == 0;
}

void Channel::Note(uint32_t epoll_events) {
  if (fd_ < 0) return;
  if ((epoll_events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0) flags_.Expect(Input::kEnd);
  if ((epoll_events & EPOLLPRI) != 0) flags_.Expect(Input::kUrgent);
  if ((epoll_events & EPOLLIN) != 0) flags_.Expect(Input::kSome);
  if ((epoll_events & EPOLLOUT) != 0) flags_.writable = true;
  if ((epoll_events & EPOLLERR) == 0) return;
  if (const int error = context_.kernel.TakeError(fd_); error != 0) MarkBroken(error);
}

void Channel::Send(std::string_view plain) {
  if (Dialling* dial = dialling()) {
    dial->unsent.append(plain);
    return;
  }
  if (SharedQueue* earlier = shared_unsent()) return earlier->Append(plain);
  SendNow(plain);
}

void Channel::Send(SharedQueue& plain) {
  if (Buffered() == 0 && flags_.broken == Break::kNone) Drain(plain);
  if (flags_.broken != Break::kNone) plain.Clear();
  if (!plain.empty()) connection_.OwnWire().shared_unsent.Append(plain);
}

bool Channel::Drain(SharedQueue& plain) {
  // One TLS record, which is all that a slow client then holds of its own.
  std::array<char, size_t{16} << 10> scratch;
  const bool encrypted = connection_.tls(side_) != nullptr;
  const size_t before = plain.size();
  for (bool room = true; room && !plain.empty();) {
    std::string_view bytes = plain.Front(scratch);
    size_t taken = 0;
    if (encrypted) {
      bytes = bytes.substr(0, scratch.size());
      SendNow(bytes);
      taken = bytes.size();
    } else {
      taken = Write(bytes);
    }
    if (flags_.broken != Break::kNone) return true;
    room = taken == bytes.size() && unsent_size() == 0;
    plain.Take(taken);
  }
  return plain.size() != before;
}

void Channel::SendNow(std::string_view plain) {
  TlsChannel* tls = connection_.tls(side_);
  if (tls == nullptr) return SendRaw(plain);
  context_.cipher.clear();
  if (!tls->Send(plain, context_.cipher)) return MarkBroken(-ECONNRESET);
  SendRaw(context_.cipher);
  if (context_.cipher.size() > 2 * Context::kReadSize) std::string().swap(context_.cipher);
}

void Channel::SendRaw(std::string_view bytes) {
  if (bytes.empty() || flags_.broken != Break::kNone) return;
  if (!connection_.wire || connection_.wire->unsent[side_].empty()) {
    bytes.remove_prefix(Write(bytes));
  }
  if (!bytes.empty()) connection_.OwnWire().unsent[side_].Append(bytes);
}

size_t Channel::Write(std::string_view bytes) {
  const ssize_t written = context_.kernel.Write(fd_, bytes);
  if (written == static_cast<ssize_t>(bytes.size())) return bytes.size();
  if (written < 0 && written != -EAGAIN) {
    MarkBroken(static_cast<int>(written));
    return bytes.size();
  }
  flags_.writable = false;
  if (!flags_.watching_output) Watch(true);
  return static_cast<size_t>(std::max<ssize_t>(written, 0));
}

void Channel::Finish() {
  flags_.fin_wanted = true;
  TlsChannel* tls = connection_.tls(side_);
  if (dialling() != nullptr || tls == nullptr || !tls->established()) return;
  // Flush() calls again once close_notify can be the last record.
  if (shared_unsent() != nullptr) return;
  context_.cipher.clear();
  tls->Close(context_.cipher);
  SendRaw(context_.cipher);
}

bool Channel::Flush() {
  if (!flags_.writable || !connection_.wire) return false;
  bool moved = false;
  if (ByteQueue& unsent = connection_.wire->unsent[side_]; !unsent.empty()) {
    const size_t written = Write(unsent.view());
    if (flags_.broken == Break::kNone) unsent.Take(written);
    moved = written != 0;
  }
  if (SharedQueue* shared = shared_unsent(); shared != nullptr && unsent_size() == 0) {
    moved = Drain(*shared) || moved;
    if (flags_.fin_wanted) Finish();
  }
  return moved;
}

void Channel::SendWantedFin() {
  if (!flags_.fin_wanted || dialling() != nullptr || Buffered() != 0) return;
  flags_.fin_wanted = false;
  if (flags_.broken == Break::kNone) context_.kernel.ShutdownWrite(fd_);
}

size_t Channel::Buffered() const {
  if (const Dialling* dial = dialling()) return dial->unsent.size();
  const SharedQueue* shared = shared_unsent();
  return unsent_size() + (shared != nullptr ? shared->size() : 0);
}

size_t Channel::OwnMemory() const {
  const SharedQueue* shared = shared_unsent();
  return shared != nullptr ? unsent_size() + shared->own_memory() : Buffered();
}

void Channel::DropUnsent() {
  if (connection_.wire) connection_.wire->unsent[side_].Clear();
  if (SharedQueue* shared = shared_unsent()) shared->Clear();
}

bool Channel::OutputWaiting() {
  return flags_.broken == Break::kNone && (Buffered() != 0 || context_.kernel.Unacknowledged(fd_));
}

SendProgress Channel::Progress() {
  if (flags_.broken != Break::kNone) return {.at = context_.kernel.Now()};
  SendProgress progress = context_.kernel.Progress(fd_);
  progress.waiting += Buffered();
  return progress;
}

// Whichever call meets the error takes it from the socket, after which the end of its stream
// reads like a clean one. So the first error decides. Linux gives EPIPE for a reset that follows
// the peer's FIN.
void Channel::MarkBroken(int error) {
  if (flags_.broken != Break::kNone) return;
  flags_.broken = error == -EPIPE        ? Break::kAfterFin
                  : error == -ECONNRESET ? Break::kReset
                                         : Break::kUnreachable;
  flags_.input = Input::kEnd;
  if (Dialling* dial = dialling()) dial->error = -error;
  DropUnsent();
}

void Channel::Close(bool reset, bool deferred) {
  if (side_ == Side::kUpstream && connection_.backend != UpstreamPool::kNone) {
    connection_.listener().pool->Release(std::exchange(connection_.backend, UpstreamPool::kNone));
  }
  if (Wire* wire = connection_.wire.get()) {
    DropUnsent();
    wire->tls[side_].reset();
    wire->tls_closed[side_] = false;
  }
  flags_ = SocketFlags();
  const int fd = std::exchange(fd_, -1);
  if (fd < 0) return;
  if (deferred) {
    context_.deferred_closes.push_back({fd, reset});
    ++context_.commons.descriptors;
  } else if (reset) {
    context_.kernel.Abort(fd);
  } else {
    context_.kernel.Close(fd);
  }
}

}  // namespace idlegate

#include "server/transport/transport.h"

#include <array>
#include <cerrno>
#include <utility>

#include "server/net/assert.h"

namespace idlegate {

Transport::State Transport::Save() const {
  State state;
  for (const Side side : kSides) {
    IDLEGATE_ASSERT(tls(side) == nullptr);
    state.sides[side] = {.fd = socket(side).fd(),
                         .fin_wanted = socket(side).fin_wanted(),
                         .broken = socket(side).why_broken()};
    if (extras_) state.sides[side].unsent = extras_->sides[side].unsent.view();
  }
  if (!extras_) return state;
  state.shared_unsent = extras_->shared_unsent;
  state.dialling = dialling();
  if (dialling()) state.sides[Side::kUpstream].unsent = *extras_->held_back;
  state.proxy_header = extras_->proxy_header;
  state.destination = extras_->destination;
  state.options = extras_->options;
  return state;
}

void Transport::Restore(State state) {
  if (state.dialling) extras().held_back = std::exchange(state.sides[Side::kUpstream].unsent, {});
  for (const Side side : kSides) {
    State::Stream& stream = state.sides[side];
    if (stream.fd >= 0) Open(side, stream.fd);
    if (stream.fin_wanted) sockets_[side].WantFin();
    sockets_[side].MarkBroken(stream.broken);
    if (!stream.unsent.empty()) extras().sides[side].unsent = ByteQueue(std::move(stream.unsent));
  }
  if (!state.shared_unsent.empty()) extras().shared_unsent.Append(state.shared_unsent);
  if (state.proxy_header) extras().proxy_header = std::move(state.proxy_header);
  if (state.destination) set_destination(*state.destination);
  if (state.options != ClientOptions()) set_options(state.options);
}

bool Transport::Watch(SocketIo& io, Side side, uint64_t token) {
  const bool output = socket(side).needs_watch() || holds_back(side) || Buffered(side) != 0;
  return sockets_[side].Watch(io.kernel(), token, output);
}

void Transport::Note(SocketIo& io, Side side, uint32_t epoll_events) {
  if (const int error = sockets_[side].Note(io.kernel(), epoll_events)) MarkBroken(side, error);
}

// Whichever call meets an error takes it from the socket, after which the end of the stream reads
// like a clean one. So the first error decides. Linux gives EPIPE for a reset that follows the
// peer's FIN.
void Transport::MarkBroken(Side side, ssize_t error) {
  if (socket(side).broken()) return;
  sockets_[side].MarkBroken(error == -EPIPE        ? Break::kAfterFin
                            : error == -ECONNRESET ? Break::kReset
                                                   : Break::kUnreachable);
  if (holds_back(side)) extras_->dial_error = static_cast<int>(-error);
  DropOutput(side);
}

void Transport::DropOutput(Side to) {
  if (extras_) extras_->sides[to].unsent.Clear();
  if (has_shared(to)) extras_->shared_unsent.Clear();
}

int Transport::Release(Side side) {
  if (extras_) {
    DropOutput(side);
    extras_->sides[side] = {};
    side == Side::kUpstream ? extras_->held_back.reset() : set_options({});
  }
  return sockets_[side].Release();
}

void Transport::Trim() {
  if (extras_ && own_memory() == 0 && !tls(Side::kClient) && !tls(Side::kUpstream) && !dialling() &&
      !extras_->proxy_header && !extras_->destination && extras_->options == ClientOptions()) {
    extras_.Reset();
  }
}

// Input.

std::optional<std::span<char>> Transport::Read(SocketIo& io, Side from, size_t size) {
  const std::span<char> buffer = io.ReadBuffer(size);
  const ssize_t result = sockets_[from].Read(io.kernel(), buffer);
  if (result == -EAGAIN) return std::nullopt;
  if (result < 0) MarkBroken(from, result);
  return buffer.first(static_cast<size_t>(std::max<ssize_t>(result, 0)));
}

std::optional<size_t> Transport::Splice(SocketIo& io, Side from, size_t size) {
  const Side to = Other(from);
  if (tls(from) != nullptr || tls(to) != nullptr) return std::nullopt;
  const std::span<char> unsent = io.ReadBuffer(size);
  const Spliced spliced = sockets_[from].SpliceTo(io.kernel(), socket(to), unsent);
  if (spliced.read == -EAGAIN) return 0;
  if (spliced.read < 0) MarkBroken(from, spliced.read);
  if (spliced.read <= 0) return std::nullopt;
  if (spliced.write_error != 0) MarkBroken(to, spliced.write_error);
  SendRaw(io, to, {unsent.data(), spliced.unsent});
  return spliced.read;
}

Transport::Decrypted Transport::Decrypt(SocketIo& io, Side from, const TlsContext& context,
                                        std::span<const char> bytes) {
  using enum Decrypted::Handshake;
  Extras::Stream& stream = extras().sides[from];
  if (!stream.tls) stream.tls = std::make_unique<TlsChannel>(context);
  const bool was_established = stream.tls->established();
  std::string& plain = io.PlainBuffer();
  std::string& reply = io.CipherBuffer();
  const TlsChannel::Status status = stream.tls->Receive({bytes.data(), bytes.size()}, plain, reply);

  Decrypted result{plain,
                   was_established             ? kFinishedBefore
                   : stream.tls->established() ? kJustFinished
                                               : kUnfinished,
                   !reply.empty()};
  if (status == TlsChannel::Status::kFailed) result.failure = TlsChannel::LastError();
  if (status == TlsChannel::Status::kClosed && result.handshake == kUnfinished) result.failure = "";
  stream.close_notified = status == TlsChannel::Status::kClosed && !result.failure;
  SendRaw(io, from, reply);
  return result;
}

bool Transport::TakeCloseNotify(Side from) {
  return extras_ && std::exchange(extras_->sides[from].close_notified, false);
}

ProxyHeader Transport::TakeProxyHeader(std::span<char>& bytes) {
  std::string& received = *extras_->proxy_header;
  const size_t earlier = received.size();
  const ProxyHeader header = ReadProxyHeader(received.append(bytes.data(), bytes.size()));
  const bool done = header.status == ProxyHeader::Status::kDone;
  bytes = done ? bytes.subspan(header.size - earlier) : std::span<char>();
  if (header.status != ProxyHeader::Status::kNeedMore) extras_->proxy_header.reset();
  return header;
}

// Output.

void Transport::Send(SocketIo& io, Side to, std::string_view plain) {
  if (holds_back(to)) {
    extras_->held_back->append(plain);
  } else if (has_shared(to)) {
    extras_->shared_unsent.Append(plain);
  } else {
    Encrypt(io, to, plain);
  }
}

void Transport::SendToClient(SocketIo& io, SharedQueue& plain) {
  const Socket& client = socket(Side::kClient);
  if (Buffered(Side::kClient) == 0 && !client.broken()) DrainToClient(io, plain);
  if (client.broken()) plain.Clear();
  if (!plain.empty()) extras().shared_unsent.Append(plain);
}

// Writes until the socket is full, and needs `unsent` to be empty. Returns whether any went.
bool Transport::DrainToClient(SocketIo& io, SharedQueue& plain) {
  // One TLS record, which is all that a slow client then holds of its own.
  std::array<char, size_t{16} << 10> scratch;
  const size_t before = plain.size();
  for (bool room = true; room && !plain.empty();) {
    std::string_view bytes = plain.Front(scratch);
    size_t taken = 0;
    if (tls(Side::kClient) != nullptr) {
      bytes = bytes.substr(0, scratch.size());
      Encrypt(io, Side::kClient, bytes);
      taken = bytes.size();
    } else {
      taken = Write(io, Side::kClient, bytes);
    }
    if (socket(Side::kClient).broken()) return true;
    room = taken == bytes.size() && !has_unsent(Side::kClient);
    plain.Take(taken);
  }
  return plain.size() != before;
}

void Transport::Encrypt(SocketIo& io, Side to, std::string_view plain) {
  if (tls(to) == nullptr) return SendRaw(io, to, plain);
  std::string& cipher = io.CipherBuffer();
  if (!extras_->sides[to].tls->Send(plain, cipher)) return MarkBroken(to, -ECONNRESET);
  SendRaw(io, to, cipher);
  if (cipher.size() > 2 * SocketIo::kReadSize) std::string().swap(cipher);
}

void Transport::SendRaw(SocketIo& io, Side to, std::string_view bytes) {
  if (bytes.empty() || socket(to).broken()) return;
  if (!has_unsent(to)) bytes.remove_prefix(Write(io, to, bytes));
  if (!bytes.empty()) extras().sides[to].unsent.Append(bytes);
}

// Returns how many bytes need not be kept.
size_t Transport::Write(SocketIo& io, Side to, std::string_view bytes) {
  const ssize_t written = sockets_[to].Write(io.kernel(), bytes);
  if (written >= 0) return static_cast<size_t>(written);
  MarkBroken(to, written);
  return bytes.size();
}

void Transport::Finish(SocketIo& io, Side to) {
  sockets_[to].WantFin();
  // FinishDial() and Flush() call again once close_notify can be the last record.
  if (holds_back(to) || has_shared(to) || tls(to) == nullptr || !tls(to)->established()) return;
  std::string& close_notify = io.CipherBuffer();
  extras_->sides[to].tls->Close(close_notify);
  SendRaw(io, to, close_notify);
}

void Transport::SendWantedFin(SocketIo& io, Side to) {
  if (socket(to).fin_wanted() && !holds_back(to) && Buffered(to) == 0) {
    sockets_[to].SendFin(io.kernel());
  }
}

bool Transport::Flush(SocketIo& io, Side to) {
  if (!extras_ || !socket(to).writable()) return false;
  bool moved = false;
  if (ByteQueue& unsent = extras_->sides[to].unsent; !unsent.empty()) {
    const size_t written = Write(io, to, unsent.view());
    if (!socket(to).broken()) unsent.Take(written);
    moved = written != 0;
  }
  if (has_shared(to) && !has_unsent(to)) {
    moved = DrainToClient(io, extras_->shared_unsent) || moved;
    if (socket(to).fin_wanted()) Finish(io, to);
  }
  return moved;
}

size_t Transport::CountBuffered(Side to) const {
  if (holds_back(to)) return extras_->held_back->size();
  return extras_->sides[to].unsent.size() + (has_shared(to) ? extras_->shared_unsent.size() : 0);
}

size_t Transport::own_memory() const {
  if (!extras_) return 0;
  return extras_->sides[Side::kClient].unsent.size() + extras_->shared_unsent.own_memory() +
         Buffered(Side::kUpstream) + (extras_->proxy_header ? extras_->proxy_header->size() : 0);
}

bool Transport::OutputWaiting(SocketIo& io, Side to) const {
  return !socket(to).broken() && (Buffered(to) != 0 || io.kernel().Unacknowledged(socket(to).fd()));
}

SendProgress Transport::Progress(SocketIo& io, Side to) const {
  if (socket(to).broken()) return {.at = io.kernel().Now()};
  SendProgress progress = io.kernel().Progress(socket(to).fd());
  progress.waiting += Buffered(to);
  return progress;
}

// Dialling.

void Transport::BeginUpstreamTls(SocketIo& io, std::string preamble, const TlsContext& context,
                                 const std::string& host) {
  auto& tls = extras_->sides[Side::kUpstream].tls;
  tls = std::make_unique<TlsChannel>(context, host);
  std::string nothing;
  tls->Receive({}, nothing, preamble);
  SendRaw(io, Side::kUpstream, preamble);
}

void Transport::AbandonAttempt(SocketIo& io) {
  Socket& upstream = sockets_[Side::kUpstream];
  const bool fin_wanted = upstream.fin_wanted();
  if (const int fd = upstream.Release(); fd >= 0) io.Close(fd, false);
  if (fin_wanted) upstream.WantFin();
  extras_->sides[Side::kUpstream] = {};
}

void Transport::FinishDial(SocketIo& io, std::string_view preamble) {
  const std::string unsent = std::exchange(extras_->held_back, std::nullopt)->insert(0, preamble);
  extras_->destination.reset();
  if (!unsent.empty()) Send(io, Side::kUpstream, unsent);
  if (socket(Side::kUpstream).fin_wanted()) Finish(io, Side::kUpstream);
}

}  // namespace idlegate

#include "server/transport/transport.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

namespace idlegate {

const Transport::Extras Transport::kNoExtras;

bool Transport::Movable() const {
  return std::ranges::all_of(kSides, [this](Side side) {
    return tls(side) == nullptr || tls(side)->movable() || holds_back(side);
  });
}

// Nothing is encrypted here, so that a takeover which fails uses up no sequence number.
Transport::State Transport::Save(bool redial) const {
  State state{.dialling = dialling(),
              .proxy_header = extras().proxy_header,
              .destination = extras().destination,
              .options = extras().options,
              .shared_unsent = extras().shared_unsent,
              .proxy_extensions = extras().proxy_extensions,
              .discarded = extras().discarded,
              .prelude = extras().prelude};
  for (const Side side : kSides) {
    State::Stream& stream = state.sides[side];
    stream.unsent = holds_back(side) ? *extras().held_back : extras().sides[side].unsent.view();
    stream.fin_wanted = socket(side).fin_wanted();
    if (holds_back(side) && redial) continue;
    stream.fd = socket(side).fd();
    stream.broken = socket(side).why_broken();
    stream.close_notified = notified(side);
    if (tls(side) != nullptr) stream.tls.Get() = tls(side)->Save();
  }
  return state;
}

void Transport::Restore(State state) {
  Extras& restored = EditExtras();
  if (state.dialling) restored.held_back = std::exchange(state.sides[Side::kUpstream].unsent, {});
  for (const Side side : kSides) {
    State::Stream& stream = state.sides[side];
    if (stream.fd >= 0) Open(side, stream.fd);
    if (stream.fin_wanted) sockets_[side].WantFin();
    sockets_[side].MarkBroken(stream.broken);
    restored.sides[side] = {ByteQueue(std::move(stream.unsent)), stream.close_notified};
    if (stream.tls) heap_->tls[side] = std::make_unique<TlsChannel>(*stream.tls);
  }
  restored.shared_unsent.Append(state.shared_unsent);
  restored.proxy_header = std::move(state.proxy_header);
  restored.destination = state.destination;
  restored.proxy_extensions = state.proxy_extensions;
  restored.options = state.options;
  restored.discarded = state.discarded;
  restored.prelude = std::move(state.prelude);
  Trim();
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
  if (holds_back(side)) EditExtras().dial_error = static_cast<int>(-error);
  DropOutput(side);
}

void Transport::Discard(Side to, size_t size) {
  if (to == Side::kUpstream && size != 0) EditExtras().discarded += size;
}

void Transport::DropOutput(Side to) {
  Discard(to, extras().sides[to].unsent.size());
  if (has_unsent(to)) EditExtras().sides[to].unsent.Clear();
  if (has_shared(to)) EditExtras().shared_unsent.Clear();
}

void Transport::DropStream(Side side) {
  DropOutput(side);
  if (side == Side::kUpstream && has_extras()) EditExtras().discarded = 0;
  if (notified(side)) EditExtras().sides[side].close_notified = false;
  if (heap_) heap_->tls[side].reset();
}

int Transport::Release(Side side) {
  DropStream(side);
  if (has_extras()) side == Side::kUpstream ? EditExtras().held_back.reset() : set_options({});
  return sockets_[side].Release();
}

void Transport::Trim() {
  if (!heap_) return;
  if (own_memory() == 0 && !dialling() && !awaits_proxy_header() && !destination() &&
      extras().discarded == 0 && proxy_extensions().empty() && options() == ClientOptions() &&
      !notified(Side::kClient) && !notified(Side::kUpstream)) {
    heap_->extras.Reset();
  }
  if (!heap_->extras && !heap_->tls[Side::kClient] && !heap_->tls[Side::kUpstream]) heap_.Reset();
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

void Transport::BeginClientTls(const TlsContext& context) {
  heap_.Get().tls[Side::kClient] = std::make_unique<TlsChannel>(context);
}

Transport::Decrypted Transport::Decrypt(SocketIo& io, Side from, std::span<const char> bytes) {
  using enum Decrypted::Handshake;
  TlsChannel& channel = *Channel(from);
  const bool was_established = channel.established();
  std::string& plain = io.PlainBuffer();
  std::string& reply = io.CipherBuffer();
  Decrypted result;
  const TlsChannel::Status status =
      channel.Receive({bytes.data(), bytes.size()}, plain, reply, &result.peer);
  result.plain = plain;
  result.replied = !reply.empty();
  if (channel.established()) result.handshake = was_established ? kFinishedBefore : kJustFinished;
  if (status == TlsChannel::Status::kFailed) result.failure = TlsChannel::LastError();
  if (status == TlsChannel::Status::kClosed && result.handshake == kUnfinished) result.failure = "";
  if (status == TlsChannel::Status::kClosed && !result.failure) {
    EditExtras().sides[from].close_notified = true;
  }
  SendRaw(io, from, reply);
  return result;
}

bool Transport::TakeCloseNotify(Side from) {
  return notified(from) && std::exchange(EditExtras().sides[from].close_notified, false);
}

ProxyHeader Transport::TakeProxyHeader(std::span<char>& bytes) {
  std::string& received = *EditExtras().proxy_header;
  const size_t earlier = received.size();
  const ProxyHeader header = ReadProxyHeader(received.append(bytes.data(), bytes.size()));
  const bool done = header.status == ProxyHeader::Status::kDone;
  bytes = done ? bytes.subspan(header.size - earlier) : std::span<char>();
  if (header.status != ProxyHeader::Status::kNeedMore) EditExtras().proxy_header.reset();
  return header;
}

void Transport::KeepPrelude(Prelude prelude) {
  if (prelude.size() != 0) EditExtras().prelude.Get() = std::move(prelude);
}

Transport::Prelude Transport::TakePrelude() {
  if (!extras().prelude) return {};
  Prelude prelude = std::move(*EditExtras().prelude);
  EditExtras().prelude.Reset();
  return prelude;
}

// Output.

size_t Transport::Send(SocketIo& io, Side to, std::string_view plain) {
  if (holds_back(to)) {
    EditExtras().held_back->append(plain);
  } else if (has_shared(to)) {
    EditExtras().shared_unsent.Append(plain);
  } else {
    return Encrypt(io, to, plain);
  }
  return plain.size();
}

void Transport::SendToClient(SocketIo& io, SharedQueue& plain) {
  const Socket& client = socket(Side::kClient);
  if (Buffered(Side::kClient) == 0 && !client.broken()) DrainToClient(io, plain);
  if (client.broken()) plain.Clear();
  if (!plain.empty()) EditExtras().shared_unsent.Append(plain);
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

size_t Transport::Encrypt(SocketIo& io, Side to, std::string_view plain) {
  if (tls(to) == nullptr) {
    SendRaw(io, to, plain);
    return plain.size();
  }
  std::string& cipher = io.CipherBuffer();
  if (!Channel(to)->Send(plain, cipher)) {
    MarkBroken(to, -ECONNRESET);
    Discard(to, plain.size());
    return plain.size();
  }
  SendRaw(io, to, cipher);
  const size_t size = cipher.size();
  if (size > 2 * SocketIo::kReadSize) std::string().swap(cipher);
  return size;
}

void Transport::SendRaw(SocketIo& io, Side to, std::string_view bytes) {
  if (bytes.empty()) return;
  const size_t written = socket(to).broken() || has_unsent(to) ? 0 : Write(io, to, bytes);
  if (socket(to).broken()) return Discard(to, bytes.size());
  if (written != bytes.size()) EditExtras().sides[to].unsent.Append(bytes.substr(written));
}

// Returns how many bytes need not be kept.
size_t Transport::Write(SocketIo& io, Side to, std::string_view bytes) {
  const ssize_t written = sockets_[to].Write(io.kernel(), bytes);
  if (written >= 0) return static_cast<size_t>(written);
  MarkBroken(to, written);
  return bytes.size();
}

size_t Transport::Finish(SocketIo& io, Side to) {
  sockets_[to].WantFin();
  // FinishDial() and Flush() call again once close_notify can be the last record.
  if (holds_back(to) || has_shared(to) || tls(to) == nullptr || !tls(to)->established()) return 1;
  std::string& close_notify = io.CipherBuffer();
  Channel(to)->Close(close_notify);
  SendRaw(io, to, close_notify);
  return close_notify.size() + 1;
}

void Transport::SendWantedFin(SocketIo& io, Side to) {
  if (socket(to).fin_wanted() && !holds_back(to) && Buffered(to) == 0) {
    sockets_[to].SendFin(io.kernel());
  }
}

bool Transport::Flush(SocketIo& io, Side to) {
  if (!has_extras() || !socket(to).writable()) return false;
  bool moved = false;
  if (ByteQueue& unsent = EditExtras().sides[to].unsent; !unsent.empty()) {
    const size_t written = Write(io, to, unsent.view());
    if (!socket(to).broken()) unsent.Take(written);
    moved = written != 0;
  }
  if (has_shared(to) && !has_unsent(to)) {
    moved = DrainToClient(io, EditExtras().shared_unsent) || moved;
    if (socket(to).fin_wanted()) Finish(io, to);
  }
  return moved;
}

size_t Transport::CountBuffered(Side to) const {
  if (holds_back(to)) return extras().held_back->size();
  return extras().sides[to].unsent.size() + (has_shared(to) ? extras().shared_unsent.size() : 0);
}

size_t Transport::own_memory() const {
  const size_t records = tls(Side::kClient) ? tls(Side::kClient)->partial_record_size() : 0;
  if (!has_extras()) return records;
  return records + extras().sides[Side::kClient].unsent.size() +
         extras().shared_unsent.own_memory() + Buffered(Side::kUpstream) +
         (extras().proxy_header ? extras().proxy_header->size() : 0) +
         (extras().prelude ? extras().prelude->size() : 0);
}

bool Transport::OutputWaiting(SocketIo& io, Side to) const {
  return !socket(to).broken() &&
         (Buffered(to) != 0 || io.kernel().Unacknowledged(socket(to).fd()) != 0);
}

SendProgress Transport::Progress(SocketIo& io, Side to) const {
  if (socket(to).broken()) return {.at = io.kernel().Now()};
  SendProgress progress = io.kernel().Progress(socket(to).fd());
  progress.waiting += Buffered(to);
  return progress;
}

Undelivered Transport::UndeliveredToUpstream(SocketIo& io) const {
  const Socket& upstream = socket(Side::kUpstream);
  // A FIN that a broken socket never sent is not in its queue, and so counts as delivered.
  const uint64_t here =
      Buffered(Side::kUpstream) + extras().discarded + (upstream.fin_wanted() ? 1 : 0);
  if (!upstream.broken()) return {here + io.kernel().Unacknowledged(upstream.fd())};
  const SendProgress progress = io.kernel().Progress(upstream.fd());
  return {here + progress.waiting, here + progress.unsent, progress.retransmitting};
}

// Dialling.

void Transport::BeginUpstreamTls(SocketIo& io, std::string preamble, const TlsContext& context,
                                 const std::string& host) {
  auto& tls = heap_->tls[Side::kUpstream];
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
  DropStream(Side::kUpstream);
}

void Transport::ForgetProxyHeader() {
  if (!has_extras()) return;
  EditExtras().destination.reset();
  EditExtras().proxy_extensions.clear();
}

void Transport::FinishDial(SocketIo& io, std::string_view preamble) {
  const std::string unsent =
      std::exchange(EditExtras().held_back, std::nullopt)->insert(0, preamble);
  if (!unsent.empty()) Send(io, Side::kUpstream, unsent);
  if (socket(Side::kUpstream).fin_wanted()) Finish(io, Side::kUpstream);
}

}  // namespace idlegate

// The two sockets of a connection as streams of plain bytes: their output queues, their TLS, and
// the client's PROXY header. It knows nothing of sessions.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "server/net/byte_queue.h"
#include "server/net/lazy.h"
#include "server/net/shared_queue.h"
#include "server/net/side.h"
#include "server/transport/proxy_header.h"
#include "server/transport/socket.h"
#include "server/transport/socket_io.h"
#include "server/transport/tls_channel.h"

namespace idlegate {

// One class has both sockets so that an idle connection pays for one null pointer, not two. A write
// that fails breaks its socket and drops its output; the owner finds that in socket().broken().
class Transport {
 public:
  // Options of the client's socket that are in force only for a time.
  struct ClientOptions {
    bool operator==(const ClientOptions&) const = default;

    bool fast_keepalive = false;
    bool reset_on_crash = false;
  };

  // What a client has shown while its route is still to be chosen.
  struct Prelude {
    [[nodiscard]] size_t size() const {
      return server_name.size() + alpn.size() + certificate_name.size() + bytes.size();
    }

    std::string server_name;
    std::string alpn;
    std::string certificate_name;
    std::string bytes;
  };

  // Plain data for a takeover.
  struct State {
    struct Stream {
      int fd = -1;         // -1: not dialled yet, between two attempts, or released.
      std::string unsent;  // As it goes on the wire.
      Lazy<TlsChannel::State> tls;
      bool close_notified = false;
      bool fin_wanted = false;
      Break broken = Break::kNone;
    };

    PerSide<Stream> sides;
    bool dialling = false;                    // The upstream's `unsent` waits for the connection.
    std::optional<std::string> proxy_header;  // While it is awaited: as much as has come.
    std::optional<Address> destination;
    ClientOptions options;
    SharedQueue shared_unsent;  // Plain bytes for the client, after its `unsent`.
    std::string proxy_extensions;
    uint64_t discarded = 0;
    Lazy<Prelude> prelude;
  };

  struct Decrypted {
    enum class Handshake : uint8_t { kUnfinished, kJustFinished, kFinishedBefore };

    std::span<char> plain;
    Handshake handshake = Handshake::kUnfinished;
    TlsPeer peer;  // With Handshake::kJustFinished.
    bool replied = false;
    std::optional<std::string> failure;  // It comes after `plain`.
  };

  // False while OpenSSL has a side's connection, unless that side can simply be dialled again.
  [[nodiscard]] bool Movable() const;
  // With `redial`, an attempt to dial that is under way is left out.
  [[nodiscard]] State Save(bool redial) const;
  // Takes the descriptors, which are still to be watched.
  void Restore(State state);

  [[nodiscard]] const Socket& socket(Side side) const { return sockets_[side]; }
  [[nodiscard]] const TlsChannel* tls(Side side) const { return Channel(side); }
  void Open(Side side, int fd) { sockets_[side].Open(fd); }
  // Output is watched for only once it has had to wait, or while dialling.
  [[nodiscard]] bool Watch(SocketIo& io, Side side, uint64_t token);
  void Note(SocketIo& io, Side side, uint32_t epoll_events);
  // Drops the side's output. Returns the descriptor for the caller to close, or -1.
  [[nodiscard]] int Release(Side side);
  // Frees what an idle connection does without.
  void Trim();

  // Input.
  [[nodiscard]] bool HasInput(Side from) const { return socket(from).readable() || notified(from); }
  [[nodiscard]] bool HungUp(Side from) const { return socket(from).hung_up() || notified(from); }
  // A read may find something although no event has said so yet.
  void ExpectInput(Side from) { sockets_[from].ExpectInput(); }
  // Nothing if there is nothing to read, and no bytes at the end of the stream.
  [[nodiscard]] std::optional<std::span<char>> Read(SocketIo& io, Side from, size_t size);
  // Moves bytes to the other side within the kernel. Returns how many, or nothing if Read() must
  // do it instead.
  [[nodiscard]] std::optional<size_t> Splice(SocketIo& io, Side from, size_t size);
  void BeginClientTls(const TlsContext& context);
  // Needs tls(from).
  [[nodiscard]] Decrypted Decrypt(SocketIo& io, Side from, std::span<const char> bytes);
  [[nodiscard]] bool notified(Side from) const { return extras().sides[from].close_notified; }
  // Returns true once for a close_notify, which ends the stream as a FIN does.
  [[nodiscard]] bool TakeCloseNotify(Side from);

  // The PROXY header.
  void AwaitProxyHeader() { EditExtras().proxy_header.emplace(); }
  [[nodiscard]] bool awaits_proxy_header() const { return extras().proxy_header.has_value(); }
  // Takes the header's part off the front of `bytes`.
  [[nodiscard]] ProxyHeader TakeProxyHeader(std::span<char>& bytes);
  // Keeps the address that the client dialled, for the header that is sent to the upstream.
  void set_destination(const Address& address) { EditExtras().destination = address; }
  [[nodiscard]] std::optional<Address> destination() const { return extras().destination; }
  // Likewise for that header's TLVs.
  void set_proxy_extensions(std::string bytes) { EditExtras().proxy_extensions = std::move(bytes); }
  [[nodiscard]] std::string_view proxy_extensions() const { return extras().proxy_extensions; }
  // Drops both, once no other upstream can need them.
  void ForgetProxyHeader();

  // The choice of a route.
  void KeepPrelude(Prelude prelude);
  [[nodiscard]] Prelude TakePrelude();

  // Output.
  // This and Finish() return how many bytes that makes on the wire.
  size_t Send(SocketIo& io, Side to, std::string_view plain);
  // Leaves `plain` empty, and copies none of what is shared in it.
  void SendToClient(SocketIo& io, SharedQueue& plain);
  // Ends the stream after what is buffered. The FIN waits for SendWantedFin(), since a close that
  // follows at once makes it needless.
  size_t Finish(SocketIo& io, Side to);
  void SendWantedFin(SocketIo& io, Side to);
  // Writes what waits, if the socket has room. Returns whether any went.
  bool Flush(SocketIo& io, Side to);
  [[nodiscard]] size_t Buffered(Side to) const { return has_extras() ? CountBuffered(to) : 0; }
  [[nodiscard]] bool OutputWaiting(SocketIo& io, Side to) const;
  [[nodiscard]] SendProgress Progress(SocketIo& io, Side to) const;
  // A FIN counts as one byte. Only a broken socket has `unsent` and `retransmitting`.
  [[nodiscard]] Undelivered UndeliveredToUpstream(SocketIo& io) const;
  // What counts towards `max_buffered`, apart from frames that other connections share.
  [[nodiscard]] size_t own_memory() const;
  [[nodiscard]] const SharedQueue* shared_unsent() const {
    return has_extras() ? &extras().shared_unsent : nullptr;
  }

  // Dialling. Output for the upstream is held back, unencrypted, over any number of attempts.
  void BeginDial() { EditExtras().held_back.emplace(); }
  [[nodiscard]] bool dialling() const { return extras().held_back.has_value(); }
  [[nodiscard]] int dial_error() const { return extras().dial_error; }
  void TestConnection(SocketIo& io) { sockets_[Side::kUpstream].TestConnection(io.kernel()); }
  // Sends `preamble` in the clear, and then the TLS hello for `host`.
  void BeginUpstreamTls(SocketIo& io, std::string preamble, const TlsContext& context,
                        const std::string& host);
  void AbandonAttempt(SocketIo& io);
  // Sends `preamble`, and then what was held back.
  void FinishDial(SocketIo& io, std::string_view preamble);

  [[nodiscard]] ClientOptions options() const { return extras().options; }
  // Only a record of them, which a takeover carries. The caller sets the socket's.
  void set_options(const ClientOptions& options) { EditExtras().options = options; }

 private:
  // What an idle connection does without, with or without TLS.
  struct Extras {
    struct Stream {
      ByteQueue unsent;
      bool close_notified = false;
    };

    PerSide<Stream> sides;
    // For the client, after its `unsent`. It is encrypted only as the socket takes it, so that it
    // stays shared.
    SharedQueue shared_unsent;
    std::optional<std::string> held_back;
    uint64_t discarded = 0;  // Output for the upstream, since its socket broke.
    int dial_error = 0;      // The errno that ended the attempt.
    std::optional<std::string> proxy_header;
    std::optional<Address> destination;
    std::string proxy_extensions;
    Lazy<Prelude> prelude;
    ClientOptions options;
  };

  struct Heap : InSlab<Heap> {
    PerSide<std::unique_ptr<TlsChannel>> tls;
    Lazy<Extras> extras;
  };

  static const Extras kNoExtras;

  [[nodiscard]] TlsChannel* Channel(Side side) const {
    return heap_ ? heap_->tls[side].get() : nullptr;
  }
  [[nodiscard]] bool has_extras() const { return heap_ && heap_->extras; }
  [[nodiscard]] const Extras& extras() const { return has_extras() ? *heap_->extras : kNoExtras; }
  Extras& EditExtras() { return heap_.Get().extras.Get(); }
  [[nodiscard]] bool holds_back(Side to) const { return to == Side::kUpstream && dialling(); }
  [[nodiscard]] bool has_unsent(Side to) const { return !extras().sides[to].unsent.empty(); }
  [[nodiscard]] bool has_shared(Side to) const {
    return to == Side::kClient && !extras().shared_unsent.empty();
  }
  [[nodiscard]] size_t CountBuffered(Side to) const;

  size_t Encrypt(SocketIo& io, Side to, std::string_view plain);
  void SendRaw(SocketIo& io, Side to, std::string_view bytes);
  size_t Write(SocketIo& io, Side to, std::string_view bytes);
  bool DrainToClient(SocketIo& io, SharedQueue& plain);
  void MarkBroken(Side side, ssize_t error);
  void DropOutput(Side to);
  void Discard(Side to, size_t size);
  void DropStream(Side side);

  Lazy<Heap> heap_;
  PerSide<Socket> sockets_;
};

}  // namespace idlegate

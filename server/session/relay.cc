#include "server/session/relay.h"

#include <algorithm>

#include "server/session/back_pressure.h"
#include "server/session/replay.h"

namespace idlegate {
namespace {

using Kind = Piece::Kind;
using Role = Piece::Role;
using Stop = Relay::Progress::Stop;

// The most of the gateway's own frames that may wait for a boundary.
constexpr size_t kMaxDeferredBytes = size_t{256} << 10;

constexpr Relay::Progress kTooBig{
    .stop = Stop::kBrokenRule, .detail = kOverMaxMessage, .fault = Fault::kTooBig};

// The echo is streamed back as it comes, without being assembled.
bool StreamsEcho(const Step& step) {
  return step.config.messages == Messages::kEcho && !step.traits.assembles_echo;
}

// Whether `input` starts with a message, which needs room in the event log. A heartbeat does not,
// nor does the start of a message that a reset has cut short.
bool NeedsRoom(const Step& step, std::span<const char> input) {
  // Any framer can tell a heartbeat from this many bytes.
  constexpr size_t kLookAhead = 2 * HeartbeatConfig::kMaxFrame;
  const bool reset = step.state.client().broken();
  ProtocolState framing = step.framing;
  std::string copy(input.data(), reset ? input.size() : std::min(input.size(), kLookAhead));
  const Piece piece = step.protocol.Next(framing, Side::kClient, copy);
  return piece.kind == Kind::kData && piece.role != Role::kFiller &&
         (!reset || piece.boundary == Boundary::kMessage);
}

void WriteDeferred(Step& step, Side to, std::string& frames) {
  if (frames.empty()) return;
  if (step.state[to].takes_gateway_frames()) step.Write(to, frames);
  std::string().swap(frames);
}

size_t DeferredBytes(const Relay::Buffers::Stream& stream) {
  return stream.after_frame.size() + stream.after_message.size();
}

}  // namespace

size_t Relay::unfinished_bytes() const {
  const Buffers* buffers = state_.buffers.get();
  return buffers ? buffers->message.size() + buffers->sides[Side::kClient].held.size() : 0;
}

size_t Relay::own_memory() const {
  if (!state_.buffers) return 0;
  size_t total = state_.buffers->message.size() + state_.buffers->sent_messages.own_memory();
  for (const auto& side : state_.buffers->sides) total += side.held.size() + DeferredBytes(side);
  return total;
}

void Relay::CountInput(Step& step, size_t size) {
  state_.bytes_in += size;
  step.tally.bytes_in += size;
}

void Relay::CountOutput(Step& step, size_t size) {
  state_.bytes_out += size;
  step.tally.bytes_out += size;
}

std::string Relay::TakeHeld(Side from) {
  std::string held;
  if (state_.buffers) held.swap(state_.buffers->sides[from].held);
  return held;
}

Relay::Progress Relay::Frames(Step& step, Liveness& liveness, Side from, std::span<char> input) {
  size_t taken = 0;
  while (taken < input.size()) {
    const std::span<char> rest = input.subspan(taken);
    if (step.config.messages == Messages::kEvent && !step.host.MayPublish() &&
        NeedsRoom(step, rest)) {
      return {taken, Stop::kNoRoom};
    }
    const Piece piece = step.replay && step.replay->Counts(step, from)
                            ? step.protocol.NextOne(state_.framing, from, rest)
                            : step.protocol.Next(state_.framing, from, rest);
    const std::string_view bytes(rest.data(), piece.size);
    taken += piece.size;
    switch (piece.kind) {
      case Kind::kNeedMore:
        return {taken};
      case Kind::kData:
        if (!Data(step, liveness, from, bytes, piece)) return kTooBig;
        // A closing session reads its upstream only to the end of the frame, for the farewell.
        if (from == Side::kUpstream && step.state.closing()) return {taken};
        if (step.replay && step.replay->state().stops_at_boundaries &&
            piece.boundary == Boundary::kMessage) {
          return {taken, Stop::kBoundary};
        }
        break;
      case Kind::kPing:
      case Kind::kPong:
      case Kind::kPingOrPong:
        Heartbeat(step, liveness, from, bytes, piece);
        break;
      case Kind::kDiscarded:
        break;
      case Kind::kLast:
        return {taken, Stop::kLastFrame, bytes};
      case Kind::kError:
        return {taken, Stop::kBrokenRule, piece.payload, piece.fault};
    }
  }
  return {taken};
}

Relay::Progress Relay::LastBytes(Step& step, Liveness& liveness, Side from, std::string_view held,
                                 bool clean) {
  if (step.config.relayed() || StreamsEcho(step)) {
    const Side to = step.config.relayed() ? Other(from) : from;
    const bool passes =
        !held.empty() && (!step.replay || from == Side::kUpstream ||
                          step.replay->FromClient(step, held, {.boundary = Boundary::kMidFrame}));
    if (passes) Pass(step, liveness, to, held, Boundary::kMidFrame);
  } else if (clean && step.traits.fin_ends_message && held.size() + unfinished_bytes() != 0) {
    if (!Serve(step, liveness, held, {.kind = Kind::kData, .payload = held})) return kTooBig;
  }
  return {};
}

bool Relay::Data(Step& step, Liveness& liveness, Side from, std::string_view bytes,
                 const Piece& piece) {
  const bool filler = piece.role == Role::kFiller;
  step.tally.data = step.tally.data || !filler;
  if (from == Side::kUpstream) {
    if (step.replay && !step.replay->FromUpstream(step, bytes, piece)) return true;
    if (!filler) liveness.DataMoved(step.now);
  } else if (filler) {
    liveness.ClientHeartbeat(step.now);
    if (!step.config.relayed()) return true;
  } else if (piece.boundary == Boundary::kMidFrame) {
    liveness.PartOfClientFrame(step.now, bytes.size());
  } else {
    liveness.ClientFrame(step.now);
  }
  if (!step.config.relayed()) return Serve(step, liveness, bytes, piece);
  if (from == Side::kClient && step.replay && !step.replay->FromClient(step, bytes, piece)) {
    state_.boundary[Side::kUpstream] = Boundary::kMessage;
    return true;
  }
  Pass(step, liveness, Other(from), bytes, piece.boundary);
  return true;
}

// The gateway is the server: it discards the client's data, echoes it, or makes events of it.
bool Relay::Serve(Step& step, Liveness& liveness, std::string_view bytes, const Piece& piece) {
  if (step.config.messages == Messages::kDiscard && !step.traits.acknowledges) return true;
  if (StreamsEcho(step)) {
    Pass(step, liveness, Side::kClient, bytes, piece.boundary);
    return true;
  }
  const size_t earlier = state_.buffers ? state_.buffers->message.size() : 0;
  const bool ends = piece.boundary == Boundary::kMessage;
  // Part of a delimiter may be among the bytes of an unfinished message.
  constexpr size_t kLongestDelimiter = 8;
  const size_t allowance = ends ? piece.trim : kLongestDelimiter;
  if (earlier + piece.payload.size() > step.config.limits.max_message + allowance) return false;

  std::string_view message = piece.payload;
  if (!ends || earlier != 0) message = state_.buffers.Get().message.append(piece.payload);
  if (!ends) return true;
  message.remove_suffix(piece.trim);
  if (step.config.messages != Messages::kEcho) {
    if (step.config.messages == Messages::kEvent) step.host.ReportMessage(std::string(message));
    if (step.traits.acknowledges && piece.role != Role::kStray) Acknowledge(step, message);
  } else if (step.state.client().takes_gateway_frames()) {
    step.protocol.Echo(state_.framing, message, step.output[Side::kClient].Copied());
    step.output[Side::kClient].MarkData();
  }
  DropUnfinishedMessage();
  return true;
}

void Relay::Acknowledge(Step& step, std::string_view message) {
  std::string answer;
  step.protocol.Acknowledge(state_.framing, message, answer);
  if (step.state.client().takes_gateway_frames()) step.Write(Side::kClient, answer);
}

void Relay::Heartbeat(Step& step, Liveness& liveness, Side from, std::string_view frame,
                      const Piece& piece) {
  const bool client = from == Side::kClient;
  const Kind kind = piece.kind;
  const bool answerable = piece.role != Role::kFiller;
  if (client) {
    liveness.ClientHeartbeat(step.now);
    ++step.tally.heartbeats_in;
  }
  if (piece.role == Role::kOwn) return liveness.PingAnswered(step, from);
  const bool pinged = liveness.state().outbound[from].unanswered_pings != 0;
  const bool feeds_backend = client && kind == Kind::kPing && liveness.PingIsDueUpstream(step);
  if ((step.traits.forwards_heartbeats || feeds_backend) &&
      !(client && step.state.upstream().withheld)) {
    if (step.replay && answerable) step.replay->HeartbeatForwarded(from, frame, kind);
    return step.Forward(Other(from), frame);
  }
  const bool answers_gateway = kind == Kind::kPong && pinged && !client;
  if (piece.crosses && !answers_gateway) {
    if (step.replay && !client && answerable) step.replay->HeartbeatForwarded(from, frame, kind);
    if (step.state[Other(from)].takes_gateway_frames()) step.Forward(Other(from), frame);
    if (kind == Kind::kPong) return;
  }
  if (kind == Kind::kPong || (kind == Kind::kPingOrPong && pinged)) {
    return liveness.PingAnswered(step, from);
  }
  if (answerable) AnswerPing(step, liveness, from, frame);
}

void Relay::AnswerPing(Step& step, Liveness& liveness, Side from, std::string_view ping) {
  const bool client = from == Side::kClient;
  if (ping.empty() || !step.state[from].takes_gateway_frames()) return;
  std::string pong;
  const Boundary needs = step.protocol.Pong(state_.framing, from, ping, pong);
  if (pong.empty()) return;
  const UpstreamProbe probe = client ? liveness.ProbeDue(step) : UpstreamProbe::kNone;
  if (probe != UpstreamProbe::kNone) Ping(step, liveness, Side::kUpstream);
  if (probe == UpstreamProbe::kSample) liveness.ExpectNoAnswerFromUpstream();
  if (!WriteOwnFrame(step, from, needs, pong)) {
    ++step.tally.heartbeats_dropped;
  } else if (client) {
    ++step.tally.heartbeats_out;
  }
}

void Relay::Pass(Step& step, Liveness& liveness, Side to, std::string_view bytes,
                 Boundary boundary) {
  if (step.state[to].writable()) {
    step.output[to].Refer(bytes);
    step.output[to].MarkData();
  }
  Reached(step, liveness, to, boundary);
  if (boundary == Boundary::kMidFrame || !liveness.TakeOwedPing(step, to)) return;
  // The ping's place in the send queue is measured, so all that is before it must be there.
  if (liveness.waits().delayed_ping) Flush(step, liveness);
  liveness.BeginOwedPing(step, to);
  step.protocol.Ping(state_.framing, to, step.output[to].Copied());
}

void Relay::Ping(Step& step, Liveness& liveness, Side to) {
  if (liveness.BeginPing(step, to, boundary(to) == Boundary::kMidFrame)) {
    step.protocol.Ping(state_.framing, to, step.output[to].Copied());
  }
}

// Writes `frame` now, or at the next boundary that allows it. False if too many wait already.
bool Relay::WriteOwnFrame(Step& step, Side to, Boundary needs, std::string_view frame) {
  if (boundary(to) >= needs) {
    step.output[to].Copied().append(frame);
    return true;
  }
  Buffers::Stream& stream = state_.buffers.Get().sides[to];
  if (DeferredBytes(stream) >= kMaxDeferredBytes) return false;
  (needs == Boundary::kFrame ? stream.after_frame : stream.after_message).append(frame);
  return true;
}

void Relay::Reached(Step& step, Liveness& liveness, Side to, Boundary boundary) {
  state_.boundary[to] = boundary;
  if (!state_.buffers || boundary == Boundary::kMidFrame) return;
  WriteDeferred(step, to, state_.buffers->sides[to].after_frame);
  if (boundary != Boundary::kMessage) return;
  WriteDeferred(step, to, state_.buffers->sides[to].after_message);
  SharedQueue& messages = state_.buffers->sent_messages;
  if (to != Side::kClient || messages.empty()) return;
  if (step.state.client().takes_gateway_frames()) SendShared(step, liveness, messages);
  messages.Clear();
}

Relay::Sent Relay::SendMessages(Step& step, Liveness& liveness, SharedQueue& frames,
                                std::string_view& cause) {
  // At `max_buffered`, a client for which nothing waits is still sent this much.
  constexpr size_t kSmallMessage = 4096;
  if (!step.state.client().takes_gateway_frames()) {
    cause = "the stream to this client has ended";
    return Sent::kRefused;
  }
  const Buffers* buffers = state_.buffers.get();
  const size_t deferred =
      buffers ? DeferredBytes(buffers->sides[Side::kClient]) + buffers->sent_messages.size() : 0;
  const size_t buffered = step.host.Buffered(Side::kClient);
  const bool waits = buffered + deferred != 0;
  if (!waits && frames.size() > kSmallMessage && step.host.Congested()) {
    cause = "max_buffered is reached";
    return Sent::kBusy;
  }
  if (buffered >= back_pressure::kReplyHighWater || deferred >= kMaxDeferredBytes ||
      (waits && step.host.Congested())) {
    cause = "too much already waits for this client";
    return Sent::kBusy;
  }
  if (step.config.heartbeat.negotiated) {
    for (const auto& [run, shared] : frames.Runs()) step.protocol.ReadSent(state_.framing, run);
    step.Retime(liveness.waits().overrides.get());
  }
  if (boundary(Side::kClient) != Boundary::kMessage) {
    state_.buffers.Get().sent_messages.Append(frames);
  } else if (!frames.empty()) {
    SendShared(step, liveness, frames);
  }
  liveness.DataMoved(step.now);
  return Sent::kDone;
}

void Relay::SendShared(Step& step, Liveness& liveness, SharedQueue& frames) {
  FlushSide(step, liveness, Side::kClient);
  CountOutput(step, frames.size());
  step.host.SendToClient(frames);
  liveness.WatchOutput(step, Side::kClient);
}

void Relay::Flush(Step& step, Liveness& liveness) {
  for (const Side to : kSides) FlushSide(step, liveness, to);
}

void Relay::FlushSide(Step& step, Liveness& liveness, Side to) {
  const std::string_view bytes = step.output[to].bytes();
  if (bytes.empty()) return;
  // Watching costs a timer and a system call. A client that takes no heartbeats is found by its
  // heartbeat deadline, so those are watched only once in this many bytes.
  constexpr uint64_t kWatchHeartbeatsEvery = 4096;
  bool watch = step.output[to].has_data();
  if (to == Side::kClient) {
    watch = watch || step.timing.heartbeat == kOff ||
            state_.bytes_out % kWatchHeartbeatsEvery + bytes.size() >= kWatchHeartbeatsEvery;
    CountOutput(step, bytes.size());
  } else {
    liveness.SentToUpstream(step.now);
  }
  const size_t wire = step.host.Send(to, bytes);
  step.output[to].Clear();
  if (to == Side::kUpstream && step.replay) step.replay->Written(step, wire);
  if (watch || step.host.Buffered(to) != 0) liveness.WatchOutput(step, to);
}

void Relay::ForgetUpstream(const Step& step) {
  if (state_.buffers) state_.buffers->sides[Side::kUpstream] = {};
  step.protocol.ForgetUpstream(state_.framing);
}

void Relay::DropUpstream(Step& step, Liveness& liveness, Lifecycle& lifecycle, bool reset) {
  liveness.ForgetUpstream(step);
  step.host.Release(Side::kUpstream, reset);
  lifecycle.Detach();
  ForgetUpstream(step);
}

void Relay::DropUnfinishedMessage() {
  if (state_.buffers) std::string().swap(state_.buffers->message);
}

void Relay::Trim() {
  if (state_.buffers && own_memory() == 0) state_.buffers.Reset();
}

}  // namespace idlegate

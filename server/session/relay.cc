#include "server/session/relay.h"

#include <utility>

#include "server/session/lifecycle.h"
#include "server/session/output.h"
#include "server/session/pings.h"

namespace idlegate::relay {
namespace {

using Kind = Piece::Kind;

void ClientData(Step& step) {
  pings::ClientHeard(step);
  step.session.data = step.session.client_data = step.now;
}

void RuleBroken(Step& step, Side by, std::string_view rule, Fault fault) {
  Session& session = step.session;
  if (session.owes_farewell) lifecycle::FinishFarewell(step);
  if (session.phase == Phase::kClosing) session.upstream().sealed = true;
  const std::string cause =
      std::string(by == Side::kUpstream ? "from the upstream, " : "").append(rule);
  lifecycle::Close(step, {.reason = CloseReason::kProtocolError, .cause = cause, .fault = fault});
}

void Pass(Step& step, Side to, std::string_view bytes, Boundary boundary) {
  Session& session = step.session;
  output::Forward(step, to, bytes);
  step.data_queued[to] = true;
  output::Reached(step, to, boundary);
  if (boundary == Boundary::kMidFrame) return;
  pings::SendOwed(step, to);
  if (session.owes_farewell) lifecycle::FinishFarewell(step);
}

void Deliver(Step& step, std::string_view message) {
  if (step.config.messages == Messages::kEvent) {
    step.host.ReportMessage(std::string(message));
  } else if (output::Accepts(step, Side::kClient)) {
    step.protocol.Echo(step.session.framing, message, step.output[Side::kClient].Copied());
    step.data_queued[Side::kClient] = true;
  }
}

void Assemble(Step& step, const Piece& piece) {
  Session& session = step.session;
  const size_t earlier = session.extra ? session.extra->message.size() : 0;
  const bool ends = piece.boundary == Boundary::kMessage;
  // Part of a delimiter may be among the bytes of an unfinished message.
  constexpr size_t kLongestDelimiter = 8;
  const size_t allowance = ends ? piece.trim : kLongestDelimiter;
  if (earlier + piece.payload.size() > step.config.limits.max_message + allowance) {
    return RuleBroken(step, Side::kClient, kOverMaxMessage, Fault::kTooBig);
  }
  std::string_view message = piece.payload;
  if (!ends || earlier != 0) message = session.Extra().message.append(piece.payload);
  if (!ends) return;
  Deliver(step, message.substr(0, message.size() - piece.trim));
  if (earlier != 0) std::string().swap(session.extra->message);
}

void Serve(Step& step, std::string_view bytes, const Piece& piece) {
  if (step.config.messages == Messages::kDiscard) return;
  if (step.config.messages == Messages::kEcho && !step.traits.assembles_echo) {
    return Pass(step, Side::kClient, bytes, piece.boundary);
  }
  Assemble(step, piece);
}

void Data(Step& step, Side from, std::string_view bytes, const Piece& piece) {
  step.tally.data = true;
  if (from == Side::kUpstream) {
    step.session.data = step.now;
  } else if (piece.boundary == Boundary::kMidFrame) {
    PartOfFrame(step, bytes.size());
  } else {
    step.session.partial_bytes = 0;
    ClientData(step);
  }
  if (step.config.relayed()) return Pass(step, Other(from), bytes, piece.boundary);
  Serve(step, bytes, piece);
}

void Heartbeat(Step& step, Side from, std::string_view frame, Kind kind) {
  Session& session = step.session;
  if (from == Side::kClient) {
    session.partial_bytes = 0;
    pings::ClientHeard(step);
    ++step.tally.heartbeats_in;
  }
  if (step.traits.forwards_heartbeats) return output::Forward(step, Other(from), frame);
  if (kind == Kind::kPong ||
      (kind == Kind::kPingOrPong && session.links[from].unanswered_pings != 0)) {
    return pings::Answered(step, from);
  }
  if (!output::Accepts(step, from)) return;
  std::string pong;
  const Boundary needs = step.protocol.Pong(session.framing, from, frame, pong);
  if (pong.empty()) return;
  if (from == Side::kClient) pings::ProbeUpstream(step);
  if (!output::Insert(step, from, needs, pong)) {
    ++step.tally.heartbeats_dropped;
  } else if (from == Side::kClient) {
    ++step.tally.heartbeats_out;
  }
}

void Last(Step& step, Side from, std::string_view frame) {
  Session& session = step.session;
  using By = lifecycle::Ending::By;
  if (!step.config.relayed()) {
    std::string answer;
    step.protocol.AnswerLast(frame, answer);
    output::Write(step, from, answer);
    return lifecycle::Close(step, {CloseReason::kClientClosed, By::kPeer});
  }
  const Side to = Other(from);
  lifecycle::Finishing(step, from);
  session.links[to].told_last = true;
  Pass(step, to, frame, Boundary::kMessage);
  if (session.phase == Phase::kRefusing) lifecycle::Close(step, {CloseReason::kDenied, By::kPeer});
}

// Heartbeats need no room. Nor does the rest of a message that a reset has cut, until it ends.
bool NeedsRoom(const Step& step, std::span<const char> input) {
  // A framer tells a heartbeat within this much.
  constexpr size_t kTelling = 2 * HeartbeatConfig::kMaxFrame;
  const bool gone = step.session.client().gone;
  ProtocolState state = step.session.framing;
  std::string copy(input.data(), gone ? input.size() : std::min(input.size(), kTelling));
  const Piece piece = step.protocol.Next(state, Side::kClient, copy);
  return piece.kind == Kind::kData && (!gone || piece.boundary == Boundary::kMessage);
}

}  // namespace

size_t Frames(Step& step, Side from, std::span<char> input) {
  Session& session = step.session;
  size_t taken = 0;
  while (taken < input.size()) {
    if (!session.Relays(from)) return input.size();
    const std::span<char> rest = input.subspan(taken);
    if (step.config.messages == Messages::kEvent && !step.host.MayPublish() &&
        NeedsRoom(step, rest)) {
      session.awaits_room = true;
      return taken;
    }
    const Piece piece = step.protocol.Next(session.framing, from, rest);
    const std::string_view bytes(rest.data(), piece.size);
    taken += piece.size;
    switch (piece.kind) {
      case Kind::kNeedMore:
        return taken;
      case Kind::kData:
        Data(step, from, bytes, piece);
        break;
      case Kind::kPing:
      case Kind::kPong:
      case Kind::kPingOrPong:
        Heartbeat(step, from, bytes, piece.kind);
        break;
      case Kind::kLast:
        Last(step, from, bytes);
        break;
      case Kind::kError:
        RuleBroken(step, from, piece.payload, piece.fault);
        return input.size();
    }
  }
  return taken;
}

void PartOfFrame(Step& step, size_t size) {
  const size_t total = step.session.partial_bytes + size;
  step.session.partial_bytes = total % kBytesThatCount;
  if (total >= kBytesThatCount) ClientData(step);
}

void LastBytes(Step& step, Side from, std::string_view held, bool clean) {
  Session& session = step.session;
  const bool echoed = step.config.messages == Messages::kEcho && !step.traits.assembles_echo;
  if (step.config.relayed() || echoed) {
    if (!held.empty()) Pass(step, echoed ? from : Other(from), held, Boundary::kMidFrame);
    return;
  }
  const bool unfinished = !held.empty() || (session.extra && !session.extra->message.empty());
  if (clean && unfinished && step.traits.fin_ends_message) {
    Serve(step, held, {.kind = Kind::kData, .payload = held});
  }
}

}  // namespace idlegate::relay

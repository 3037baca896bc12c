#include "server/session/output.h"

#include "server/session/output_watch.h"

namespace idlegate::output {
namespace {

constexpr size_t kMaxDeferredBytes = size_t{256} << 10;
// Heartbeats alone are checked for acknowledgement once in this many bytes.
constexpr uint64_t kHeartbeatBytesPerCheck = 4096;

void WriteDeferred(Step& step, Side to, std::string& frames) {
  if (frames.empty()) return;
  if (Accepts(step, to)) Write(step, to, frames);
  std::string().swap(frames);
}

void FlushSide(Step& step, Side to) {
  const std::string_view bytes = step.output[to].bytes();
  if (bytes.empty()) return;
  Session& session = step.session;
  // A client that takes no heartbeats is found by its heartbeat deadline, if it has one.
  bool watch = step.data_queued[to];
  if (to == Side::kClient) {
    watch = watch || step.timing.heartbeat == kOff ||
            session.bytes_out % kHeartbeatBytesPerCheck + bytes.size() >= kHeartbeatBytesPerCheck;
    session.bytes_out += bytes.size();
    step.tally.bytes_out += bytes.size();
  } else {
    session.upstream_sent = step.now;
  }
  step.host.Send(to, bytes);
  step.output[to].Clear();
  step.data_queued[to] = false;
  if (watch || step.host.Buffered(to) != 0) output_watch::Written(step, to);
}

void SendShared(Step& step, SharedQueue& frames) {
  FlushSide(step, Side::kClient);
  step.session.bytes_out += frames.size();
  step.tally.bytes_out += frames.size();
  step.host.SendToClient(frames);
  output_watch::Written(step, Side::kClient);
}

bool Writable(const Link& link) { return link.attached && !link.sealed && !link.gone; }

}  // namespace

bool Accepts(const Step& step, Side to) {
  const Link& link = step.session.links[to];
  return Writable(link) && !link.told_last;
}

void Forward(Step& step, Side to, std::string_view bytes) {
  if (Writable(step.session.links[to])) step.output[to].Refer(bytes);
}

void Write(Step& step, Side to, std::string_view bytes) {
  if (bytes.empty() || !Writable(step.session.links[to])) return;
  step.output[to].Copied().append(bytes);
  step.data_queued[to] = true;
}

bool Insert(Step& step, Side to, Boundary needs, std::string_view frame) {
  if (step.session.links[to].boundary >= needs) {
    step.output[to].Copied().append(frame);
    return true;
  }
  SessionExtra::Side& side = step.session.Extra().sides[to];
  if (side.at_frame.size() + side.at_message.size() >= kMaxDeferredBytes) return false;
  (needs == Boundary::kFrame ? side.at_frame : side.at_message).append(frame);
  return true;
}

bool InsertMessages(Step& step, SharedQueue& frames) {
  if (frames.empty()) return true;
  if (step.session.client().boundary == Boundary::kMessage) {
    SendShared(step, frames);
    return true;
  }
  if (Deferred(step.session) >= kMaxDeferredBytes) return false;
  step.session.Extra().shared_at_message.Append(frames);
  return true;
}

size_t Deferred(const Session& session) {
  if (!session.extra) return 0;
  const SessionExtra::Side& side = session.extra->sides[Side::kClient];
  return side.at_frame.size() + side.at_message.size() + session.extra->shared_at_message.size();
}

void Reached(Step& step, Side to, Boundary boundary) {
  step.session.links[to].boundary = boundary;
  if (!step.session.extra) return;
  SessionExtra::Side& side = step.session.extra->sides[to];
  if (boundary >= Boundary::kFrame) WriteDeferred(step, to, side.at_frame);
  if (boundary != Boundary::kMessage) return;
  WriteDeferred(step, to, side.at_message);
  SharedQueue& messages = step.session.extra->shared_at_message;
  if (to != Side::kClient || messages.empty()) return;
  if (Accepts(step, to)) SendShared(step, messages);
  messages.Clear();
}

void Flush(Step& step) {
  for (const Side to : kSides) FlushSide(step, to);
}

}  // namespace idlegate::output

#include "tests/sim/peer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

namespace idlegate::sim {

using Kind = Frame::Kind;
using SocketEnd = FakeSocket::End;

Peer::Peer(FakeNetwork& network, FakeSocket& its_socket, Side side, const Dialect& dialect,
           Habits its_habits, std::unique_ptr<TlsChannel> tls, std::string preamble)
    : socket(its_socket),
      habits(std::move(its_habits)),
      last_frame_at(network.now),
      last_data_at(side == Side::kClient ? network.now : TimePoint()),
      last_byte_at(network.now),
      last_read_at(network.now),
      network_(network),
      side_(side),
      dialect_(dialect),
      tls_(std::move(tls)) {
  std::string nothing;
  if (tls_ && side == Side::kClient) tls_->Receive({}, nothing, preamble);
  if (!preamble.empty()) outbox_.push_back({.wire = preamble});
}

Peer::Item& Peer::Queue(const std::string& bytes, bool frame, bool data, Duration pause) {
  Item item{.data = data ? bytes : "", .frame = frame, .pause = pause};
  if (tls_) {
    tls_->Send(bytes, item.wire);
  } else {
    item.wire = bytes;
  }
  return outbox_.emplace_back(std::move(item));
}

void Peer::QueueMessage(const Message& message, Duration pause) {
  for (const std::string& frame : message.frames) {
    const bool last = &frame == &message.frames.back();
    Queue(frame, true, true, pause).ends_message = last;
    begun += frame;
    if (!last && speech_.manners.beats_between_frames && network_.random.OneIn(2)) Ping();
  }
  begun_echo += message.echo;
  begun_bodies.push_back(message.body);
}

void Peer::QueueOpening(const std::string& bytes) {
  Queue(bytes, false, false).greeting = step_ + 1 == speech_.manners.opening_steps;
}

void Peer::Begin() {
  ready = true;
  began_ = network_.now;
  next_beat_ = After(began_, habits.beat_every);
  if (side_ == Side::kClient && dialect_.logs_in) {
    QueueMessage(speech_.Login(dialect_.name), {});
    outbox_.back().greeting = true;
  }
  const std::string& welcome = speech_.manners.welcome;
  if (side_ == Side::kUpstream && !welcome.empty()) QueueMessage({{welcome}}, {});
}

void Peer::Dismiss() {
  dismissed = true;
  habits.sends.clear();
  habits.close_at = std::min(habits.close_at, network_.now - began_);
  next_step_ = network_.now;
}

bool Peer::Step() {
  socket.used = false;
  if (network_.now >= socket.ProbesEnd()) socket.Fail(ETIMEDOUT);
  const bool acted = Act();
  next_step_ = acted ? network_.now : std::min(NextStep(), socket.ProbesEnd());
  return acted;
}

bool Peer::Act() {
  if (reset || socket.connecting || socket.peer_closed) return false;
  bool acted = Read();
  if (!greeted_ && (!tls_ || tls_->established())) {
    greeted_ = true;
    if (!dialect_.greets()) Begin();
    if (!ready && side_ == Side::kClient) QueueOpening(speech_.Greeting(dialect_, 0));
  }
  Parse();
  Plan();
  acted = Write() || acted;
  return GiveUp() || End() || acted;
}

bool Peer::Read() {
  size_t limit = SIZE_MAX;
  if (ready && habits.tick != kOff) {
    const bool due = network_.now >= next_tick_;
    if (due) next_tick_ = network_.now + habits.tick;
    if (due && habits.slow_link) socket.Carry(habits.bytes_per_tick);
    if (!habits.slow_link) limit = due ? habits.bytes_per_tick : 0;
  }
  if (Since(habits.deaf_at) || socket.vanished || limit == 0) return false;
  const std::string bytes = socket.PeerRead(limit);
  if (tls_ && !bytes.empty()) {
    Item reply;
    const auto status = tls_->Receive(bytes, got_part, reply.wire);
    Expect(status != TlsChannel::Status::kFailed, "the TLS stream is damaged");
    got_close_notify = got_close_notify || status == TlsChannel::Status::kClosed;
    if (!reply.wire.empty()) outbox_.push_back(std::move(reply));
  } else {
    got_part += bytes;
  }
  if (!bytes.empty()) last_read_at = network_.now;
  const bool ends = end != socket.PeerEnd();
  end = socket.PeerEnd();
  Expect(!tls_ || !ready || end != SocketEnd::kFin || got_close_notify,
         "a FIN without close_notify");
  return ends || !bytes.empty();
}

void Peer::Parse() {
  std::string_view input = got_part;
  while (!ready && greeted_ && !input.empty()) {
    const size_t size = speech_.OpeningSize(input, step_);
    if (size == 0) break;
    input.remove_prefix(size);
    if (side_ == Side::kUpstream) QueueOpening(speech_.Answer(step_));
    if (++step_ == speech_.manners.opening_steps) {
      Begin();
    } else if (side_ == Side::kClient) {
      QueueOpening(speech_.Greeting(dialect_, step_));
    }
  }
  for (Frame frame; ready && !input.empty() && (frame = speech_.Scan(input)).size != 0;
       input.remove_prefix(frame.size)) {
    // Inside WebSocket, a Close follows the protocol's own.
    const bool closes = frame.kind == Kind::kFarewell && speech_.manners.opening_steps == 2;
    Expect(!got_farewell || closes, "a frame came after the farewell");
    if (frame.kind == Kind::kData) got += input.substr(0, frame.size);
    Heard(frame);
  }
  got_part.erase(0, got_part.size() - input.size());
}

void Peer::Heard(const Frame& frame) {
  if (frame.kind == Kind::kFarewell) got_farewell = true;
  if (frame.kind == Kind::kPing) {
    got_foreign_ping = got_foreign_ping || frame.tag > 0;
    const bool answered = speech_.manners.answered || frame.tag < 0;
    if (answered && habits.answers_pings && !Since(habits.mute_at) && !finishing) {
      Queue(speech_.Heartbeat(side_, Kind::kPong, frame.tag), true, false).pong = true;
    }
  }
  if (frame.kind == Kind::kPong) {
    const auto asked = unanswered.find(frame.tag);
    got_foreign_pong = got_foreign_pong || asked == unanswered.end();
    if (asked != unanswered.end()) unanswered.erase(asked);
    if (!pings_out.empty()) pings_out.pop_front();
  }
}

void Peer::Plan() {
  if (Since(habits.mute_at) || finishing || end == SocketEnd::kReset) {
    habits.sends.clear();
    next_beat_ = kNever;
  }
  for (; !habits.sends.empty() && Since(habits.sends.front().at); habits.sends.pop_front()) {
    const Habits::Send& send = habits.sends.front();
    // Where frames are small, a few of them stand for a large message.
    const size_t size = std::min(send.size, speech_.manners.largest_body);
    const size_t count = size == send.size ? 1 : std::min<size_t>(send.size / size, 8);
    for (size_t index = 0; index < count; ++index) {
      QueueMessage(speech_.Data(dialect_, side_, size, network_.random),
                   index == 0 ? send.pause : Duration());
    }
  }
  if (network_.now >= next_beat_) {
    next_beat_ = network_.now + habits.beat_every;
    Ping();
  }
}

void Peer::Ping() {
  // The two sides' tags differ, so that one that is relayed shows.
  last_tag_ = last_tag_ % 100 + 1;
  const int tag = !speech_.manners.tagged  ? 0
                  : side_ == Side::kClient ? last_tag_
                                           : last_tag_ + 100;
  unanswered.insert(tag);
  Queue(speech_.Heartbeat(side_, Kind::kPing, tag), true, false).ping = speech_.manners.answered;
}

bool Peer::Write() {
  bool wrote = false;
  while (!outbox_.empty() && network_.now >= paused_until_ && !socket.vanished) {
    Item& item = outbox_.front();
    const size_t stop = item.pause > Duration::zero() ? item.wire.size() / 2 : item.wire.size();
    const size_t left = stop - std::min(stop, item.offset);
    const bool paced = habits.upload_tick != kOff && left > Habits::kUploadStep;
    const size_t size = socket.PeerWrite(
        std::string_view(item.wire).substr(item.offset, paced ? Habits::kUploadStep : left));
    if (paced && size != 0) paused_until_ = network_.now + habits.upload_tick;
    item.offset += size;
    wrote = wrote || size != 0;
    if (size != 0) last_byte_at = network_.now;
    if (size != 0 && !item.data.empty()) last_data_byte_at = network_.now;
    if (item.offset < stop) break;
    if (item.offset < item.wire.size()) {
      paused_until_ = network_.now + std::exchange(item.pause, {});
      break;
    }
    if (item.frame) last_frame_at = network_.now;
    if (!item.data.empty()) last_data_at = network_.now;
    if (item.greeting) greeted_at = network_.now;
    if (item.ping) pings_out.push_back(network_.now);
    if (item.pong) answered_ping = true;
    if (item.ends_message) ++sent_messages;
    sent += item.data;
    outbox_.pop_front();
  }
  return wrote;
}

bool Peer::GiveUp() {
  if (ready || finishing || network_.now < After(greeted_at, habits.patience)) return false;
  leaving_at = network_.now;
  if (habits.gives_up_by_reset) {
    habits.reset_at = Duration::zero();
    reset = true;
    socket.PeerReset();
  } else {
    habits.close_at = Duration::zero();
    finishing = finished = true;
    finished_at = network_.now;
    socket.PeerClose();
  }
  return true;
}

bool Peer::End() {
  if (Since(habits.vanish_at)) socket.vanished = true;
  if (Since(habits.reset_at)) {
    reset = true;
    leaving_at = std::min(leaving_at, network_.now);
    socket.PeerReset();
    return true;
  }
  const bool wants_to = Since(habits.finish_at) || Since(habits.close_at) ||
                        (end == SocketEnd::kFin && habits.finishes_after_other);
  if (finished || !wants_to || socket.vanished || (ready && !habits.sends.empty())) return false;
  leaving_at = std::min(leaving_at, network_.now);
  if (!std::exchange(finishing, true) && tls_ && tls_->established()) {
    tls_->Close(outbox_.emplace_back().wire);
    return true;
  }
  if (!outbox_.empty()) return false;
  finished = true;
  finished_at = network_.now;
  Since(habits.close_at) ? socket.PeerClose() : socket.PeerFinish();
  return true;
}

std::string Peer::Summary() const {
  return fmt::format("sent {}/{} got {}+{} unread {} waiting {} end {}{}{}{}{}", sent.size(),
                     begun.size(), got.size(), got_part.size(), socket.input.size(),
                     socket.unacknowledged.size(), static_cast<int>(end),
                     finished ? " finished" : "", socket.dead ? " reset" : "",
                     Since(habits.mute_at) ? " mute" : "", Since(habits.deaf_at) ? " deaf" : "");
}

TimePoint Peer::NextStep() const {
  if (reset || socket.vanished || socket.peer_closed) return kNever;
  if (!ready) return finishing ? kNever : After(greeted_at, habits.patience);
  TimePoint next = kNever;
  const auto consider = [&](TimePoint time) {
    if (time > network_.now) next = std::min(next, time);
  };
  if (habits.tick != kOff && !Since(habits.deaf_at) &&
      (!socket.received.empty() || !socket.unacknowledged.empty() || end != socket.PeerEnd())) {
    consider(std::max(next_tick_, network_.now + Duration(1)));
  }
  if (end == SocketEnd::kReset || (socket.closed && end != SocketEnd::kOpen)) return next;
  for (const Duration habit : {habits.vanish_at, habits.reset_at, habits.finish_at, habits.close_at,
                               habits.sends.empty() ? kOff : habits.sends.front().at}) {
    consider(After(began_, habit));
  }
  consider(next_beat_);
  consider(paused_until_);
  return next;
}

}  // namespace idlegate::sim

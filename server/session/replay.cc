#include "server/session/replay.h"

#include <algorithm>
#include <utility>

namespace idlegate {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxOpening = size_t{128} << 10;
// A journal of this size is worth a timer, and at `max_buffered` it is all that may be kept.
constexpr size_t kSmallJournal = size_t{4} << 10;
// A host may delay an acknowledgement for this long.
constexpr Duration kAcknowledgementDelay = 200ms;
// A small one waits so long for a reply or a heartbeat, which prune it with no timer.
constexpr Duration kSmallJournalLife = 1min;

bool EndsMessage(const Piece& piece) {
  return piece.kind == Piece::Kind::kData && piece.boundary == Boundary::kMessage;
}

// Where the protocol cannot tell a login and its answer, they are the first frames.
Piece::Role LoginRole(const Step& step) {
  return step.traits.marks_login ? Piece::Role::kLogin : Piece::Role::kFrame;
}

}  // namespace

std::string_view Replay::BrokenInvariant() const {
  if (size_t{state_.preamble_size} + state_.greeting_size > state_.opening.size()) {
    return "an opening is shorter than its parts";
  }
  const Journal* journal = state_.journal.get();
  return journal && journal->sent > journal->frames.size() ? "more was sent than is kept" : "";
}

// The opening.

std::string_view Replay::preamble() const {
  return std::string_view(state_.opening).substr(0, state_.preamble_size);
}

std::string_view Replay::greeting() const {
  return std::string_view(state_.opening).substr(state_.preamble_size, state_.greeting_size);
}

std::string_view Replay::login() const {
  return std::string_view(state_.opening).substr(state_.preamble_size + state_.greeting_size);
}

bool Replay::Keep(Step& step, size_t at, std::string_view bytes) {
  if (state_.lacks_opening || bytes.empty()) return false;
  // During an outage this is the only copy, and `reconnect.buffer` is not yet in force.
  const bool fits = state_.opening.size() + bytes.size() <= kMaxOpening &&
                    (step.state.upstream().withheld || step.host.MayKeep(bytes.size()));
  state_.lacks_opening = !fits;
  if (fits) state_.opening.insert(at, bytes).shrink_to_fit();
  return fits;
}

void Replay::KeepPreamble(Step& step, std::string_view header) {
  if (state_.preamble_size == 0 && Keep(step, 0, header)) {
    state_.preamble_size = static_cast<uint32_t>(header.size());
  }
}

void Replay::KeepGreeting(Step& step, std::string_view greeting) {
  if (Keep(step, state_.preamble_size, greeting)) {
    state_.greeting_size = static_cast<uint32_t>(greeting.size());
  }
}

// The frames that pass.

bool Replay::Counts(const Step& step, Side from) const {
  const ReconnectConfig& config = *step.config.reconnect;
  if (from == Side::kClient) return state_.login_frames < config.replay || state_.skipping;
  return state_.answers_passed < config.swallow || state_.answers_to_swallow != 0;
}

bool Replay::FromClient(Step& step, std::string_view bytes, const Piece& piece) {
  const bool ends = piece.boundary == Boundary::kMessage;
  if (state_.skipping) {
    state_.skipping = !ends;
    return false;
  }
  state_.awaits_reply = state_.awaits_reply || piece.role != Piece::Role::kFiller;
  if (state_.login_frames < step.config.reconnect->replay && piece.role == LoginRole(step)) {
    static_cast<void>(Keep(step, state_.opening.size(), bytes));
    if (ends) ++state_.login_frames;
  } else {
    // A client logs in again after a refusal, so its latest login is the one that works.
    if (piece.role == Piece::Role::kLogin && step.config.reconnect->replay == 1 &&
        !step.state.upstream().withheld) {
      state_.opening.resize(state_.preamble_size + state_.greeting_size);
      static_cast<void>(Keep(step, state_.opening.size(), bytes));
    }
    if (!state_.journal) state_.journal.Get().pruned_at = step.now;
    state_.journal->frames += bytes;
  }
  return true;
}

bool Replay::FromUpstream(const Step& step, std::string_view bytes, const Piece& piece) {
  const bool ends = piece.boundary == Boundary::kMessage;
  if (piece.role == Piece::Role::kFiller) return true;
  // A reply brings the acknowledgement with it.
  if (state_.awaits_reply && state_.journal) {
    state_.journal->pruned_at = step.now - kAcknowledgementDelay;
  }
  state_.awaits_reply = false;
  if (piece.role != LoginRole(step)) {
    if (state_.answers_to_swallow != 0) state_.answered_otherwise = true;
    return true;
  }
  if (state_.answers_to_swallow == 0) {
    if (ends && state_.answers_passed < step.config.reconnect->swallow) ++state_.answers_passed;
    return true;
  }
  if (ends) --state_.answers_to_swallow;
  // They are kept only in case they turn out to be a refusal, which is short.
  std::string& swallowed = state_.journal.Get().swallowed;
  if (swallowed.size() <= kSmallJournal) swallowed += bytes.substr(0, kSmallJournal + 1);
  return false;
}

void Replay::HeartbeatForwarded(Side from, std::string_view frame, Piece::Kind kind) {
  if (from == Side::kClient && kind != Piece::Kind::kPong) {
    state_.journal.Get().unanswered_ping = frame;
  } else if (from == Side::kUpstream && kind != Piece::Kind::kPing && state_.journal) {
    state_.journal->unanswered_ping.clear();
  }
}

std::string Replay::TakeUnansweredPing() {
  return state_.journal ? std::exchange(state_.journal->unanswered_ping, {}) : "";
}

std::string Replay::TakeSwallowed() {
  std::string answers = state_.journal ? std::exchange(state_.journal->swallowed, {}) : "";
  const bool whole =
      std::exchange(state_.answers_to_swallow, 0) == 0 && answers.size() <= kSmallJournal;
  return whole ? answers : "";
}

// The journal.

std::string_view Replay::held() const {
  return state_.journal ? std::string_view(state_.journal->frames).substr(state_.journal->sent)
                        : "";
}

bool Replay::KeepsUnfinishedMessage(const Step& step) const {
  const Journal* journal = state_.journal.get();
  return !journal ||
         (!journal->headless && journal->frames.size() <= step.config.reconnect->buffer);
}

size_t Replay::memory() const {
  const Journal* journal = state_.journal.get();
  return state_.opening.size() +
         (journal ? journal->frames.size() + journal->writes.size() * sizeof(Write) : 0);
}

void Replay::Written(Step& step, size_t wire) {
  if (!state_.journal) return;
  Journal& journal = *state_.journal;
  const size_t frames = step.state.upstream().withheld ? 0 : held().size();
  journal.sent += frames;
  if (journal.sent == 0) return;
  journal.writes.push_back({frames, wire});
  if (memory() - state_.opening.size() >= 2 * journal.size_when_pruned + kSmallJournal) Prune(step);
}

size_t Replay::FramesAmongLast(uint64_t wire) const {
  if (!state_.journal) return 0;
  uint64_t frames = 0;
  const std::vector<Write>& writes = state_.journal->writes;
  for (auto write = writes.rbegin(); write != writes.rend() && wire != 0; ++write) {
    // Where a write is cut, all that is not frames is taken to lie behind the cut.
    const uint64_t part = std::min(wire, write->wire);
    frames += write->frames - std::min(write->frames, write->wire - part);
    wire -= part;
  }
  return std::min(frames, state_.journal->sent);
}

void Replay::Prune(Step& step) {
  if (!state_.journal || state_.journal->sent == 0 || !step.state.upstream().connected()) return;
  Journal& journal = *state_.journal;
  uint64_t wire = step.host.UndeliveredToUpstream().unacknowledged;
  const bool gives_way = wire > kSmallJournal && step.host.Congested();
  if (gives_way) wire = 0;
  Forget(step, journal.sent - FramesAmongLast(wire),
         step.host.Congested() ? kSmallJournal : step.config.reconnect->buffer);
  auto first = journal.writes.end();
  while (wire != 0 && first != journal.writes.begin()) wire -= std::min(wire, (--first)->wire);
  journal.writes.erase(journal.writes.begin(), first);
  journal.pruned_at = step.now;
  journal.size_when_pruned = memory() - state_.opening.size();
}

void Replay::PruneIfStale(Step& step) {
  if (PruneDeadline() != kNever && step.now >= state_.journal->pruned_at + kAcknowledgementDelay) {
    Prune(step);
  }
}

TimePoint Replay::PruneDeadline() const {
  const Journal* journal = state_.journal.get();
  if (!journal || journal->sent == 0 || journal->writes.empty()) return kNever;
  return journal->pruned_at +
         (journal->sent > kSmallJournal ? kAcknowledgementDelay : kSmallJournalLife);
}

// An unfinished message is kept from its start, since another upstream would need all of it.
void Replay::Forget(const Step& step, size_t delivered, size_t longest_unfinished) {
  Journal& journal = *state_.journal;
  ProtocolState framing = journal.framing;
  size_t read = 0;
  size_t forgotten = 0;
  const auto forget_so_far = [&](bool headless) {
    forgotten = read;
    journal.framing = framing;
    journal.headless = headless;
  };
  while (read < delivered) {
    const Piece piece =
        step.protocol.Next(framing, Side::kClient, {&journal.frames[read], delivered - read});
    if (piece.size == 0 && !EndsMessage(piece)) break;
    read += piece.size;
    if (EndsMessage(piece)) forget_so_far(false);
  }
  if (read - forgotten > (journal.headless ? 0 : longest_unfinished)) forget_so_far(true);
  journal.frames.erase(0, forgotten);
  if (journal.frames.capacity() > 4 * (journal.frames.size() + kSmallJournal))
    journal.frames.shrink_to_fit();
  journal.sent -= std::min<uint64_t>(journal.sent, forgotten);
}

bool Replay::TakeBack(const Step& step, size_t undelivered) {
  if (!state_.journal) return true;
  Journal& journal = *state_.journal;
  Forget(step, journal.sent - undelivered, SIZE_MAX);
  journal.sent = 0;
  journal.writes = {};
  if (!std::exchange(journal.headless, false)) return true;
  size_t rest = 0;
  state_.skipping = true;
  while (state_.skipping && rest < journal.frames.size()) {
    const Piece piece = step.protocol.NextOne(journal.framing, Side::kClient,
                                              std::span(journal.frames).subspan(rest));
    rest = piece.size != 0 || EndsMessage(piece) ? rest + piece.size : journal.frames.size();
    state_.skipping = !EndsMessage(piece);
  }
  journal.frames.erase(0, rest);
  journal.framing = {};
  return false;
}

void Replay::Trim() {
  const Journal* journal = state_.journal.get();
  if (journal && journal->frames.empty() && !journal->headless &&
      journal->unanswered_ping.empty() && journal->swallowed.empty()) {
    state_.journal.Reset();
  }
}

}  // namespace idlegate

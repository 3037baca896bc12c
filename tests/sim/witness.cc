#include "tests/sim/witness.h"

#include "tests/sim/verdict_check.h"

namespace idlegate::sim {
namespace {

// The cause of a close names a verdict that came after the client had left.
std::optional<CloseReason> LaterVerdict(std::string_view cause) {
  for (size_t index = 0; index < kCloseReasonNames.size(); ++index) {
    if (cause.substr(0, cause.find(':'))
            .ends_with(" ended as " + std::string(kCloseReasonNames[index]))) {
      return static_cast<CloseReason>(index);
    }
  }
  return std::nullopt;
}

}  // namespace

void Witness::OnEvent(const SessionEvent& event) {
  using Type = SessionEvent::Type;
  changed = true;
  if (event.type != Type::kOpen && event.type != Type::kMessage && event.type != Type::kClose)
    return;
  Expect(!record.reason, "an event came after the close");
  Expect((event.type == Type::kOpen) != record.opened(), "there must be one open, and first");
  if (event.type == Type::kOpen) {
    Expect(!record.denied, "a denied client was opened");
    record.session = event.session;
    record.opened_at = event.time;
    // The login goes to the hook alone.
    const Dialect& dialect = record.visit.dialect;
    if (record.script.hooked && dialect.logs_in && !dialect.manners().login_is_report) {
      record.messages = 1;
    }
  } else if (event.type == Type::kMessage) {
    const auto& bodies = record.client().begun_bodies;
    Expect(record.messages < bodies.size() && bodies[record.messages] == event.payload,
           "a wrong message");
    ++record.messages;
    record.last_message_at = event.time;
    if (event.payload.size() > kSmallMessage) record.last_large_message_at = event.time;
  } else {
    record.reason = event.reason;
    record.closed_at = event.time;
    record.verdict = LaterVerdict(event.payload);
    CheckVerdict(record, event.reason, event.time);
    if (record.verdict) CheckVerdict(record, *record.verdict, event.time);
  }
}

void Witness::Check(TimePoint now) {
  if (!std::exchange(changed, false) && now <= due_) return;
  Due due{now};
  streams_.Check();
  deadlines_.Check(due);
  if (presence != nullptr) presence->Check(due);
  due_ = due.earliest;
}

void Witness::CheckAtEnd() const {
  Expect(!record.opened() || record.reason.has_value(), "a session has no close");
  streams_.CheckAtEnd();
  if (presence != nullptr) presence->CheckAtEnd();
  if (!record.opened()) CheckTurnedAway(record);
}

}  // namespace idlegate::sim

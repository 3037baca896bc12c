// Events, queries and commands for the sessions that stay in an old process.
#include "server/handoff/fields.h"

namespace idlegate::handoff {

void Fields(Archive& archive, SessionEvent& event) {
  using enum SessionEvent::Type;
  archive.Choice(event.type, {kOpen, kMessage, kClientFinished, kClose, kClaimDropped});
  archive(event.session, event.identity);
  if (event.type == kClaimDropped) return;
  archive(event.listener, event.reason, event.address, event.time, event.duration, event.bytes_in,
          event.bytes_out, event.payload);
}

void Fields(Archive& archive, SessionInfo& info) {
  archive(info.id, info.listener, info.address, info.identity, info.upstream, info.age,
          info.since_heard, info.since_data, info.bytes_in, info.bytes_out, info.round_trip,
          info.time_left, info.deadline_reason, info.overrides);
}

void Fields(Archive& archive, SessionQuery& query) {
  archive(query.listener, query.identity, query.address, query.after, query.limit);
}

void Fields(Archive& archive, SessionPage& page) { archive(page.sessions, page.more); }

void Fields(Archive& archive, SessionCommand& command) {
  using enum SessionCommand::Kind;
  archive.Choice(command.kind, {kShow, kOverride, kClose, kTouch, kSend});
  archive(command.session, command.timeouts, command.reason, command.after, command.body);
}

void Fields(Archive& archive, CommandResult& result) {
  using enum CommandResult::Status;
  archive.Choice(result.status, {kDone, kNotFound, kRefused, kBusy});
  archive(result.cause);
  if (result.status == kDone) archive(result.session);
}

}  // namespace idlegate::handoff

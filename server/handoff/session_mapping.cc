// A session on its way to another process, field by field.
#include "server/handoff/format_1.h"
#include "server/handoff/mapping.h"

namespace idlegate::handoff {

void Map(Mapper& mapper, wire::Framing& wire, SavedState& saved) {
  if (mapper.reading) {
    Require(wire.tags_size() == wire.numbers_size(), "a framer's tag lacks its number");
    for (int i = 0; i < wire.tags_size(); ++i) saved[wire.tags(i)] = wire.numbers(i);
    return;
  }
  for (const auto& [tag, number] : saved) {
    wire.add_tags(tag);
    wire.add_numbers(number);
  }
}

void Map(Mapper& mapper, wire::Session& wire, SessionSnapshot& session) {
  if (mapper.reading) {
    session = format_1::ReadSession(wire.record());
  } else {
    wire.set_record(format_1::WriteSession(session));
  }
  FIELD(listener, session.listener);
  FIELD(client_fd, Descriptor{session.sockets[Side::kClient].fd});
  FIELD(upstream_fd, Descriptor{session.sockets[Side::kUpstream].fd});
  Require(session.listener != nullptr, "a session lacks its listener");
  SavedState framing;
  if (!mapper.reading) framing = mapper.protocols.Of(session.listener).Save(session.state.framing);
  FIELD(framing, framing);
  if (mapper.reading) session.state.framing = mapper.protocols.Restore(session.listener, framing);
}

}  // namespace idlegate::handoff

#include "server/events/journal.h"

#include "server/events/backlog.h"

namespace idlegate {

void Journal::Append(EventType type, std::string_view body) {
  if (holding_) {
    held_.push_back({type, std::string(body)});
    if (type == EventType::kMessage) held_message_bytes_ += body.size();
    return;
  }
  constexpr size_t kSeqAndBraces = 24;
  auto event = std::make_shared<Event>(Event{type, last_seq_ + 1});
  event->json.reserve(body.size() + kSeqAndBraces);
  event->json += '{';
  JsonWriter(event->json).Number("seq", event->seq).Members(body);
  event->json += '}';
  Adopt(std::move(event), nullptr);
}

void Journal::Skip(uint64_t count) {
  Adopt(format_.Gap(last_seq_ + 1, last_seq_ + count), nullptr);
}

void Journal::Adopt(const EventPtr& event, const Backlog* source) {
  last_seq_ = event->seq;
  ++counts_[static_cast<size_t>(event->type)];
  for (Backlog* backlog : backlogs_) {
    if (backlog != source) backlog->Push(event);
  }
  history_.Push(event);
}

void Journal::Release() {
  holding_ = false;
  held_message_bytes_ = 0;
  for (const Held& held : std::exchange(held_, {})) Append(held.type, held.body);
}

void Journal::Export(uint64_t sent_ahead, Encoder& out) const {
  out.Number(last_seq_);
  history_.Export(sent_ahead, out);
}

void Journal::Import(Decoder& in) {
  last_seq_ = in.Number();
  history_.Import(in);
}

}  // namespace idlegate

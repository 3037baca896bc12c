#include "tests/events/hub_rig.h"

#include <nlohmann/json.hpp>
#include <sstream>

#include "server/events/cursor.h"

namespace idlegate {

std::string MemberOf(const std::string& json, const char* key) {
  const nlohmann::json value = nlohmann::json::parse(json).value(key, nlohmann::json(""));
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::vector<std::string> SplitLines(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

HubRig::HubRig(const RigOptions& options)
    : hub(loop, Config{.node = options.node, .events = options.events}, options.out_fd) {
  listener->name = "devices";
  listener->identity.duplicates = options.duplicates;
  listener->identity.offline_grace = options.grace;
  if (options.start) hub.Start(*this);
}

void HubRig::Post(SessionEvent::Type type, SessionId session, std::string_view identity,
                  std::string payload, Duration ago) {
  std::vector<SessionEvent> events{
      {.type = type,
       .reason = CloseReason::kHeartbeatTimeout,
       .address = *Address::Parse("127.0.0.1", 50312),
       .session = session,
       .time = network.now - ago,
       .listener = listener,
       .identity = Identity(identity),
       .duration = type == SessionEvent::Type::kOpen ? 0us : 61002500us,
       .bytes_in = 420,
       .bytes_out = 35,
       .payload = std::move(payload)}};
  hub.Publish(events);
}

void HubRig::Run(Duration length) {
  const TimePoint end = network.now + length;
  while (true) {
    loop.mailbox().Drain();
    if (loop.timer().NextDeadline() > end) break;
    network.now = std::max(network.now, loop.timer().NextDeadline());
    loop.timer().HandleTimeout(network.now);
  }
  network.now = end;
}

bool HubRig::Claim(SessionId session, std::string_view identity) {
  std::optional<bool> answer;
  hub.Claim(session, Identity(identity), [&](bool granted) { answer = granted; });
  loop.mailbox().Drain();
  if (!answer) Run(5s);
  return answer.value();
}

std::string HubRig::ReadAll(Pipe& pipe) {
  bool flushed = false;
  hub.Flush(kNever, [&] { flushed = true; });
  std::string all;
  while (true) {
    const std::string part = pipe.ReadSome();
    if (flushed && part.empty()) return all;
    all += part;
    Run(1ms);
  }
}

std::vector<Seen> HubRig::History(uint64_t seq) {
  Cursor cursor(hub.log(), [] {});
  cursor.MoveAfter(seq);
  std::vector<Seen> events;
  while (cursor.place().seq < hub.last_seq() || (events.empty() && seq < hub.last_seq())) {
    if (const Cursor::Piece* piece = cursor.Next()) {
      if (piece->begins) events.push_back({piece->type, piece->seq, {}});
      events.back().json += piece->json;
    } else {
      Run(1us);
    }
  }
  return events;
}

Words HubRig::Transitions() {
  Words found;
  for (const Seen& event : History(seen)) {
    seen = event.seq;
    if (event.type == EventType::kOnline || event.type == EventType::kOffline) {
      found.push_back(std::string(Name(event.type)) + " " + MemberOf(event.json, "identity"));
    }
  }
  return found;
}

PresencePage HubRig::Page(const std::string& after, size_t limit) {
  PresencePage found;
  hub.presence().List(after, limit, [&](PresencePage page) { found = std::move(page); });
  return found;
}

Words HubRig::Online() {
  Words names;
  for (const PresenceRecord& record : Page().identities) names.push_back(record.identity);
  return names;
}

void HubRig::Execute(SessionCommand command, std::function<void(CommandResult)> done) {
  const bool refuse =
      command.body == "refuse all" || (command.body == "refuse 1" && command.session == 1);
  commands.push_back(std::move(command));
  loop.Post([refuse, done = std::move(done)] {
    done(refuse ? CommandResult{CommandResult::Status::kRefused, "cannot"}
                : CommandResult{CommandResult::Status::kDone});
  });
}

}  // namespace idlegate

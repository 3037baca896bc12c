#include "server/protocol/protocol.h"

#include "server/protocol/framing.h"
#include "server/protocol/state_members.h"

namespace idlegate {

SavedState Protocol::Save(ProtocolState state) const {
  StateMembers members;
  ListMembers(state, members);
  return members.TakeSaved();
}

std::optional<ProtocolState> Protocol::Restore(const SavedState& saved) const {
  ProtocolState state;
  StateMembers members(&saved);
  ListMembers(state, members);
  return members.valid() ? std::optional(state) : std::nullopt;
}

Piece Protocol::NextOne(ProtocolState& state, Side from, std::span<char> input) const {
  return Next(state, from, input);
}

void Protocol::ForgetUpstream(ProtocolState&) const {}

std::string Protocol::KeptGreeting(std::string_view greeting, std::string_view) const {
  return std::string(greeting);
}

std::string Protocol::ResumedGreeting(std::string_view kept, std::string_view) const {
  return std::string(kept);
}

LastWord Protocol::ReadLast(std::string_view) const { return LastWord::kNormal; }

Opening Protocol::ReadAnswer(ProtocolState&, std::string_view) const {
  return {.status = Opening::Status::kAccepted};
}

bool Protocol::RefusalIsWhole(const ProtocolState&) const { return true; }

void Protocol::Refuse(const ProtocolState& state, CloseReason reason, const Rejection&,
                      std::string& out) const {
  Farewell(state, Side::kClient, Boundary::kMessage, reason, Fault::kNone, out);
}

bool Protocol::TalksBeforeAnswer(const ProtocolState&) const { return false; }

bool Protocol::IsRequest(const ProtocolState&) const { return false; }

size_t Protocol::FirstPart(std::string_view greeting) const { return greeting.size(); }

void Protocol::SetHeaders(const Headers&, std::string&) const {}

std::string_view Protocol::Awaited(bool greeting) const {
  return greeting ? "the first message" : "the end of a frame";
}

bool Protocol::UpstreamAnswersPings(const ProtocolState&) const { return false; }

void Protocol::Ping(const ProtocolState&, Side, std::string&) const {}

Boundary Protocol::Pong(ProtocolState&, Side, std::string_view, std::string&) const {
  return Boundary::kMessage;
}

std::string_view Protocol::Message(const ProtocolState&, std::string_view, std::string&) const {
  return "this protocol has no message that the gateway could send";
}

void Protocol::ReadSent(ProtocolState&, std::string_view) const {}

void Protocol::Echo(const ProtocolState& state, std::string_view body, std::string& out) const {
  Message(state, body, out);
}

void Protocol::Acknowledge(ProtocolState&, std::string_view, std::string&) const {}

void Protocol::AnswerLast(std::string_view, std::string&) const {}

void Protocol::Farewell(const ProtocolState& state, Side to, Boundary at, CloseReason reason, Fault,
                        std::string& out) const {
  if (to != Side::kClient || at != Boundary::kMessage) return;
  if (const auto text = Goodbye(reason)) Message(state, *text, out);
}

Duration Protocol::HeartbeatTimeout(const ProtocolState&, Duration configured) const {
  return configured;
}

Duration Protocol::UpstreamInterval(const ProtocolState&, Duration configured) const {
  return configured;
}

std::optional<std::string> Protocol::Goodbye(CloseReason reason) const {
  constexpr std::string_view kPlaceholder = "{reason}";
  std::optional<std::string> text = config_->goodbye;
  for (size_t at = 0; text && (at = text->find(kPlaceholder, at)) != std::string::npos;) {
    text->replace(at, kPlaceholder.size(), Name(reason));
  }
  return text;
}

bool Protocol::AllowsMessageSize(uint64_t size) const {
  const bool assembled = config_->messages == Messages::kEvent ||
                         (config_->messages == Messages::kEcho && traits_.assembles_echo);
  return !assembled || size <= config_->limits.max_message;
}

}  // namespace idlegate

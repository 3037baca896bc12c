#include "server/protocol/protocol.h"

#include "server/protocol/framers.h"

namespace idlegate {

std::unique_ptr<const Protocol> Protocol::For(const std::shared_ptr<const ListenerConfig>& config) {
  switch (config->protocol) {
    case ProtocolKind::kLine:
      return MakeLine(config);
    case ProtocolKind::kLength:
      return MakeLength(config);
    case ProtocolKind::kWebSocket:
      return MakeWebSocket(config);
    case ProtocolKind::kMqtt:
      return MakeMqtt(config);
    case ProtocolKind::kRaw:
      break;
  }
  return MakeRaw(config);
}

Opening Protocol::ReadAnswer(ProtocolState&, std::string_view) const {
  return {.status = Opening::Status::kAccepted};
}

bool Protocol::RefusalIsWhole(const ProtocolState&) const { return true; }

void Protocol::Refuse(const ProtocolState& state, CloseReason reason, std::string& out) const {
  Farewell(state, Side::kClient, Boundary::kMessage, reason, Fault::kNone, out);
}

std::string_view Protocol::Awaited(bool greeting) const {
  return greeting ? "the first message" : "the end of a frame";
}

bool Protocol::UpstreamAnswersPings(const ProtocolState&) const { return false; }

void Protocol::Ping(const ProtocolState&, Side, std::string&) const {}

Boundary Protocol::Pong(const ProtocolState&, Side, std::string_view, std::string&) const {
  return Boundary::kMessage;
}

std::string_view Protocol::Message(const ProtocolState&, std::string_view, std::string&) const {
  return "this protocol has no message that the gateway could send";
}

void Protocol::Echo(const ProtocolState& state, std::string_view body, std::string& out) const {
  Message(state, body, out);
}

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

bool Protocol::Admits(uint64_t message_size) const {
  const bool assembled = config_->messages == Messages::kEvent ||
                         (config_->messages == Messages::kEcho && traits_.assembles_echo);
  return !assembled || message_size <= config_->limits.max_message;
}

}  // namespace idlegate

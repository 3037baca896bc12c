#include "server/presence/broadcast_codec.h"

#include "server/events/codec.h"

namespace idlegate {

std::string EncodeBroadcast(const Broadcast& broadcast) {
  Encoder out;
  out.Number(broadcast.messages().size());
  for (const Broadcast::Message& message : broadcast.messages()) {
    out.Choice(message.to).Text(message.body).Number(message.names.size());
    for (const std::string& name : message.names) out.Text(name);
  }
  return out.Take();
}

BroadcastPtr DecodeBroadcast(std::string_view bytes) {
  Decoder in(bytes);
  std::vector<Broadcast::Message> messages;
  for (uint64_t left = in.Number(); left != 0; --left) {
    Broadcast::Message& message = messages.emplace_back();
    message.to = in.Choice(Broadcast::Message::To::kListener);
    message.body = in.Text();
    for (uint64_t names = in.Number(); names != 0; --names) message.names.emplace_back(in.Text());
  }
  return std::make_shared<const Broadcast>(std::move(messages));
}

std::string EncodeReaches(const Reaches& reaches) {
  Encoder out;
  for (const Reach& reach : reaches) {
    out.Number(reach.sessions).Number(reach.behind).Number(reach.refused).Text(reach.cause);
    out.Number(reach.unreached.size());
    for (const Reach::Unreached& unreached : reach.unreached) out.Text(unreached.cause);
  }
  return out.Take();
}

std::optional<Reaches> DecodeReaches(std::string_view bytes, size_t count,
                                     const std::string& node) {
  Decoder in(bytes);
  Reaches reaches(count);
  try {
    for (Reach& reach : reaches) {
      reach = {in.Number(), in.Number(), in.Number(), std::string(in.Text())};
      for (uint64_t left = in.Number(); left != 0; --left) {
        reach.unreached.push_back({node, std::string(in.Text())});
      }
    }
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
  return reaches;
}

}  // namespace idlegate

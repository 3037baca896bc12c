#include "server/handoff/messages.h"

#include <fmt/format.h>

#include <iterator>
#include <type_traits>

#include "server/handoff/fields.h"

namespace idlegate::handoff {

void Fields(Archive& archive, Hello& hello) { archive(hello.newest_version); }
void Fields(Archive& archive, Decline& decline) { archive(decline.cause); }

void Fields(Archive& archive, ListeningSocket& socket) {
  archive(socket.name, socket.listen);
  archive.Descriptor(socket.fd);
}

void Fields(Archive& archive, Offer& offer) {
  archive(offer.version);
  if (offer.version == 0 || offer.version > kFormatVersion) {
    throw Error(fmt::format("version {} of the handoff format is unknown here", offer.version));
  }
  archive(offer.now, offer.connections, offer.ticket_keys, offer.listeners, offer.admin);
  archive.Descriptor(offer.handoff_fd);
  archive(offer.history);
}

void Fields(Archive& archive, PredecessorState& state) {
  archive.Descriptor(state.fd);
  archive(state.unread, state.unsent, state.last_call, state.sinks_full, state.owed);
}

void Fields(Archive& archive, State& state) {
  archive(state.next_id, state.sessions, state.owed, state.predecessors, state.events);
}

void Fields(Archive&, Prepared&) {}
void Fields(Archive&, Holding&) {}
void Fields(Archive&, Commit&) {}
void Fields(Archive& archive, Events& batch) { archive(batch.events); }
void Fields(Archive& archive, ClaimCall& claim) { archive(claim.session, claim.identity); }
void Fields(Archive& archive, ClaimAnswer& answer) { archive(answer.session, answer.granted); }
void Fields(Archive& archive, Pressure& pressure) { archive(pressure.full); }
void Fields(Archive& archive, Hasten& hasten) { archive(hasten.over); }
void Fields(Archive& archive, ListCall& list) { archive(list.call, list.query); }
void Fields(Archive& archive, ListAnswer& answer) { archive(answer.call, answer.page); }
void Fields(Archive& archive, CommandCall& order) { archive(order.call, order.command); }
void Fields(Archive& archive, CommandAnswer& answer) { archive(answer.call, answer.result); }

namespace {

constexpr size_t kFrameStartSize = 17;

struct FrameStart {
  void Pass(Archive& archive) {
    number = archive.Number(number, std::variant_size_v<Message> - 1);
    size.bytes = archive.Fixed(size.bytes);
    size.descriptors = archive.Fixed(size.descriptors);
  }

  size_t number = 0;
  FrameSize size;
};

template <size_t kNumber = 0>
Message EmptyMessage(size_t number) {
  if constexpr (kNumber + 1 < std::variant_size_v<Message>) {
    if (number != kNumber) return EmptyMessage<kNumber + 1>(number);
  }
  return Message(std::in_place_index<kNumber>);
}

}  // namespace

std::string Encode(Message message, std::vector<int>& descriptors) {
  const size_t earlier = descriptors.size();
  std::string frame(kFrameStartSize, '\0');
  Archive body(frame, descriptors);
  std::visit(body, message);

  std::string start;
  Archive head(start, descriptors);
  FrameStart{message.index(), {frame.size(), descriptors.size() - earlier}}.Pass(head);
  start.copy(frame.data(), kFrameStartSize);
  return frame;
}

std::optional<FrameSize> PeekFrame(std::string_view input) {
  if (input.size() < kFrameStartSize) return std::nullopt;
  Archive archive(input.substr(0, kFrameStartSize), {});
  FrameStart start;
  start.Pass(archive);
  if (start.size.bytes < kFrameStartSize) throw Error("a frame is shorter than its own start");
  return start.size;
}

Message Decode(std::string_view frame, std::span<UniqueFd> descriptors) {
  Archive archive(frame, descriptors);
  FrameStart start;
  start.Pass(archive);
  Message message = EmptyMessage(start.number);
  std::visit(archive, message);
  archive.ExpectEnd();
  std::visit(
      [&]<typename Kind>(Kind& kind) {
        if constexpr (std::is_base_of_v<Carrier, Kind>) {
          std::ranges::move(descriptors, std::back_inserter(kind.descriptors));
        }
      },
      message);
  return message;
}

}  // namespace idlegate::handoff

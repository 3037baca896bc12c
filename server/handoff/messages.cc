#include "server/handoff/messages.h"

#include <endian.h>

#include <cstring>
#include <iterator>
#include <type_traits>

#include "server/handoff/format_1.h"
#include "server/handoff/mapping.h"

namespace idlegate::handoff {
namespace {

constexpr size_t kFrameStartSize = 17;
constexpr size_t kPieceStartSize = 4;
// The first byte of a frame in format 2. A lower one is the number of a message in format 1.
constexpr uint8_t kTaggedFrame = 16;
// A little more than an idle session takes.
constexpr size_t kUsualSessionSize = 192;

void PutSize(uint64_t size, size_t width, char* at) {
  size = htole64(size);
  std::memcpy(at, &size, width);
}

uint64_t SizeIn(std::string_view bytes) {
  uint64_t size = 0;
  bytes.copy(reinterpret_cast<char*>(&size), sizeof size);
  return le64toh(size);
}

void AppendPiece(Mapper& mapper, const google::protobuf::MessageLite& piece, SecretBytes& frame) {
  const size_t start = frame.size();
  frame.resize(start + kPieceStartSize);
  Serialize(piece, frame);
  PutSize(frame.size() - start - kPieceStartSize, kPieceStartSize, &frame[start]);
  mapper.WipeSecrets();
}

std::string_view TakePiece(std::string_view& body) {
  const size_t end = kPieceStartSize + SizeIn(body.substr(0, kPieceStartSize));
  Require(end <= body.size(), "a message is cut short");
  return std::exchange(body, body.substr(end)).substr(kPieceStartSize, end - kPieceStartSize);
}

// Each session is a piece of its own. Protobuf's limit of 2 GB then does not apply to their sum,
// and one wire::Session serves for all, with no allocation for each.
void WriteTagged(Message& message, SecretBytes& frame, std::vector<int>& descriptors) {
  Mapper mapper;
  wire::Message head;
  Map(mapper, head, message);
  AppendPiece(mapper, head, frame);
  if (auto* state = std::get_if<State>(&message)) {
    frame.reserve(frame.size() + state->sessions.size() * kUsualSessionSize);
    wire::Session piece;
    for (SessionSnapshot& session : state->sessions) {
      piece.Clear();
      Map(mapper, piece, session);
      AppendPiece(mapper, piece, frame);
    }
  }
  descriptors = std::move(mapper.descriptors);
}

Message ReadTagged(std::string_view body, std::vector<int> descriptors) try {
  Mapper mapper{.reading = true, .descriptors = std::move(descriptors)};
  wire::Message head;
  Parse(TakePiece(body), head);
  Message message;
  Map(mapper, head, message);
  mapper.WipeSecrets();
  if (auto* state = std::get_if<State>(&message)) {
    state->sessions.reserve(mapper.descriptors.size());
    wire::Session piece;
    while (!body.empty()) {
      Parse(TakePiece(body), piece);
      Map(mapper, piece, state->sessions.emplace_back());
      mapper.WipeSecrets();
    }
  }
  Require(body.empty(), "a message goes on past its end");
  // To ignore the field that has it would be to close somebody's connection.
  if (std::ranges::any_of(mapper.descriptors, [](int fd) { return fd >= 0; })) {
    throw UnknownValue("the use of a descriptor");
  }
  return message;
} catch (const UnknownValue& unknown) {
  return Unknown{unknown.what()};
}

}  // namespace

SecretBytes Encode(Message message, uint32_t version, std::vector<int>& descriptors) {
  SecretBytes frame(kFrameStartSize, static_cast<char>(kTaggedFrame));
  if (version == kFirstVersion || std::holds_alternative<Hello>(message) ||
      std::holds_alternative<Decline>(message)) {
    std::string body;
    frame[0] = static_cast<char>(format_1::Write(message, body));
    frame.append(body);
  } else {
    WriteTagged(message, frame, descriptors);
  }
  PutSize(frame.size(), 8, &frame[1]);
  PutSize(descriptors.size(), 8, &frame[9]);
  return frame;
}

std::optional<FrameSize> PeekFrame(std::string_view input) {
  if (input.size() < kFrameStartSize) return std::nullopt;
  Require(static_cast<uint8_t>(input[0]) <= kTaggedFrame, "a frame's kind is out of range");
  const FrameSize size{SizeIn(input.substr(1)), SizeIn(input.substr(9))};
  Require(size.bytes >= kFrameStartSize, "a frame is shorter than its own start");
  return size;
}

Message Decode(std::string_view frame, std::span<UniqueFd> descriptors) {
  const std::optional<FrameSize> size = PeekFrame(frame);
  Require(size && size->bytes == frame.size() && size->descriptors == descriptors.size(),
          "a frame does not have the bytes and descriptors that it announces");
  std::vector<int> borrowed(descriptors.size());
  std::ranges::transform(descriptors, borrowed.begin(), &UniqueFd::get);
  const auto kind = static_cast<uint8_t>(frame[0]);
  const std::string_view body = frame.substr(kFrameStartSize);
  Message message = kind == kTaggedFrame ? ReadTagged(body, std::move(borrowed))
                                         : format_1::Read(kind, body, borrowed);
  std::visit(
      [&]<typename Kind>(Kind& owner) {
        if constexpr (std::is_base_of_v<DescriptorOwner, Kind>) {
          std::ranges::move(descriptors, std::back_inserter(owner.descriptors));
        }
      },
      message);
  return message;
}

}  // namespace idlegate::handoff

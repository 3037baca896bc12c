#include "server/hub/event_state.h"

#include <algorithm>

#include "server/events/codec.h"
#include "server/hub/state_v1.h"

namespace idlegate {
namespace {

void WriteImage(const LogImage& image, Encoder& out) {
  size_t size = 0;
  for (const LogImage::Part& part : image.parts)
    size += 128 + (part.bytes ? part.bytes->size() : 0);
  out.Reserve(size);
  out.Text(image.directory).Number(image.last_seq).Number(image.parts.size());
  for (const auto& [info, bytes] : image.parts) {
    out.Number(info.begin).Number(info.end).Text(info.origin->node).Text(info.origin->boot);
    out.Number(info.first_seq).Number(info.last_seq).Number(info.messages).Flag(info.dropped);
    out.Text(bytes ? std::string_view(*bytes) : "");
  }
  out.Number(image.places.size());
  for (const auto& [sink, place] : image.places)
    out.Text(sink).Number(place.position).Number(place.seq);
}

Origin ReadOrigin(Decoder& in) { return {std::string(in.Text()), std::string(in.Text())}; }

LogImage ReadImage(Decoder& in) {
  LogImage image{.directory = std::string(in.Text()), .last_seq = in.Number()};
  for (uint64_t left = in.Number(); left > 0; --left) {
    const SegmentInfo info{in.Number(), in.Number(), std::make_shared<Origin>(ReadOrigin(in)),
                           in.Number(), in.Number(), in.Number(),
                           in.Flag()};
    const std::string_view bytes = in.Text();
    image.parts.push_back({info, bytes.empty() ? nullptr : std::make_shared<std::string>(bytes)});
  }
  for (uint64_t left = in.Number(); left > 0; --left) {
    const std::string sink(in.Text());
    image.places[sink] = {in.Number(), in.Number()};
  }
  return image;
}

uint64_t ReadVersion(Decoder& in) {
  const uint64_t version = in.Number();
  if (version == 1 || version == EventState::kVersion) return version;
  throw std::runtime_error("event data has the unknown version " + std::to_string(version));
}

}  // namespace

std::string EncodeAhead(const LogImage& ahead) {
  Encoder out;
  WriteImage(ahead, out.Number(EventState::kVersion));
  return out.Take();
}

std::string Encode(const EventState& state) {
  Encoder out;
  out.Number(EventState::kVersion).Text(state.origin.node).Text(state.origin.boot);
  WriteImage(state.log, out);
  out.Number(state.parts.size());
  for (const auto& [name, part] : state.parts) out.Text(name).Text(part);
  return out.Text(state.presence).Take();
}

std::string EventStateReader::ReadAhead(std::string_view bytes) {
  Decoder in(bytes);
  if (ReadVersion(in) == 1) {
    ahead_v1_ = in.rest();
  } else {
    ahead_ = ReadImage(in);
  }
  return ahead_.directory;
}

EventState EventStateReader::Read(std::string_view bytes) {
  Decoder in(bytes);
  if (ReadVersion(in) == 1) return ConvertStateV1(format_, std::exchange(ahead_v1_, {}), in.rest());
  EventState state{.origin = ReadOrigin(in), .log = ReadImage(in)};
  for (uint64_t left = in.Number(); left > 0; --left) {
    const std::string name(in.Text());
    state.parts[name] = in.Text();
  }
  state.presence = in.Text();

  const LogImage ahead = std::exchange(ahead_, {});
  const auto begin_of = [](const LogImage::Part& part) { return part.info.begin; };
  for (LogImage::Part& part : state.log.parts) {
    const auto sent = std::ranges::lower_bound(ahead.parts, part.info.begin, {}, begin_of);
    if (!part.bytes && sent != ahead.parts.end() && sent->info.begin == part.info.begin) {
      part.bytes = sent->bytes;
    }
  }
  return state;
}

}  // namespace idlegate

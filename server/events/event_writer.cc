#include "server/events/event_writer.h"

#include "server/protocol/utf8.h"

namespace idlegate {
namespace {

// Escaping can make a piece six times as long, and it must still fit a record. The size is a
// multiple of three, so that the pieces' base64 can be joined.
constexpr size_t kPayloadPiece = size_t{15} << 10;

}  // namespace

void AppendJson(LogIndex& index, const OriginPtr& origin, uint64_t first_seq, Record whole) {
  for (size_t at = 0; at < whole.json.size(); at += Record::kMaxJson) {
    index.Append(origin, first_seq,
                 {whole.type, whole.seq, whole.json.substr(at, Record::kMaxJson), at == 0,
                  at + Record::kMaxJson >= whole.json.size()});
  }
}

void EventWriter::Add(EventType type, std::string_view body, std::string payload) {
  json_ = '{';
  JsonWriter json(json_);
  json.Number("seq", last_seq_ + 1).Members(body);
  if (payload.size() > kPayloadPiece) return Put(type, 1, std::move(payload));
  if (type == EventType::kMessage) json.Payload(payload);
  json_ += '}';
  Put(type, 1, {});
}

void EventWriter::Skip(uint64_t count) {
  json_ = format_.Gap(*format_.own_origin(), last_seq_ + 1, last_seq_ + count);
  Put(EventType::kGap, count, {});
}

void EventWriter::Put(EventType type, uint64_t count, std::string payload) {
  const uint64_t first_seq = last_seq_ + 1;
  last_seq_ += count;
  ++counts_[static_cast<size_t>(type)];
  if (!busy() && payload.empty()) {
    return AppendJson(index_, format_.own_origin(), first_seq, {type, last_seq_, json_});
  }
  waiting_bytes_ +=
      waiting_.emplace_back(Waiting{type, first_seq, last_seq_, json_, std::move(payload)}).bytes();
}

void EventWriter::Continue(size_t budget) {
  for (const uint64_t start = index_.end(); busy() && index_.end() - start < budget;) {
    Waiting& next = waiting_.front();
    if (next.payload.empty()) {
      AppendJson(index_, format_.own_origin(), next.first_seq, {next.type, next.seq, next.json});
    } else {
      WritePiece(next);
      if (next.written < next.payload.size()) continue;
    }
    waiting_bytes_ -= next.bytes();
    waiting_.pop_front();
  }
}

void EventWriter::WritePiece(Waiting& large) {
  const bool begins = large.written == 0;
  json_.clear();
  if (begins) {
    large.is_text = IsUtf8(large.payload);
    json_.append(large.json).append(large.is_text ? R"(,"text":")" : R"(,"base64":")");
  }
  const std::string_view piece =
      std::string_view(large.payload).substr(large.written, kPayloadPiece);
  large.written += piece.size();
  if (large.is_text) {
    AppendJsonEscaped(piece, json_);
  } else {
    json_ += Base64(piece);
  }
  const bool ends = large.written == large.payload.size();
  if (ends) json_ += R"("})";
  index_.Append(format_.own_origin(), large.seq, {large.type, large.seq, json_, begins, ends});
}

}  // namespace idlegate

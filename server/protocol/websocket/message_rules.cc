#include "server/protocol/websocket/message_rules.h"

#include <array>
#include <charconv>

#include "server/protocol/framing.h"
#include "server/protocol/utf8.h"

namespace idlegate::websocket {

MessageRules::MessageRules(const HeartbeatConfig& config) : config_(config), matcher_(config) {
  if (config.negotiated) negotiated_.emplace(config.negotiated->regex, Regex::Extent::kAnywhere);
}

std::optional<Piece> MessageRules::Read(Side from, const WebSocketHeader& header,
                                        std::string_view input, uint32_t& deadline_ms) const {
  const bool is_text = header.opcode == Opcode::kText;
  const bool is_read = is_text || (header.opcode == Opcode::kBinary && config_.has_rules());
  if (header.reserved || !is_read) return std::nullopt;
  if (negotiated_ && from == Side::kUpstream) {
    const size_t wanted = std::min<uint64_t>(header.payload, HeartbeatConfig::kMaxFrame);
    const std::string_view start = input.substr(header.size, wanted);
    if (start.size() < wanted) {
      if (negotiated_->CouldBegin(start)) return Piece{};
    } else {
      // What a later fragment may announce is not read, so the earlier deadline no longer holds.
      const bool unread =
          !header.final && wanted < HeartbeatConfig::kMaxFrame && negotiated_->CouldBegin(start);
      deadline_ms = FindDeadline(start).value_or(unread ? 0 : deadline_ms);
    }
  }
  if (!header.final || header.payload > HeartbeatConfig::kMaxFrame) return std::nullopt;
  std::array<char, HeartbeatConfig::kMaxFrame> copy;
  const std::span body(copy.data(), input.copy(copy.data(), header.payload, header.size));
  ApplyMask(header.mask, body);
  if (body.size() < header.payload) {
    return matcher_.CouldBegin(from, View(body)) ? std::optional(Piece{}) : std::nullopt;
  }
  Piece piece = matcher_.Classify(from, View(body));
  if (piece.kind == Piece::Kind::kData || (is_text && !IsUtf8(View(body)))) return std::nullopt;
  piece.size = header.size + body.size();
  return piece;
}

std::optional<std::string> MessageRules::Answer(Side from, Opcode opcode,
                                                std::string_view ping) const {
  std::string pong;
  // A wildcard can cut a character in two.
  if (!matcher_.AppendPong(from, ping, pong) || (opcode == Opcode::kText && !IsUtf8(pong)))
    return std::nullopt;
  return pong;
}

void MessageRules::ReadResponse(std::string_view start_of_body) const {
  if (!negotiated_) return;
  const uint32_t told =
      FindDeadline(start_of_body.substr(0, HeartbeatConfig::kMaxFrame)).value_or(0);
  for (uint32_t longest = announced_ms_; told > longest;) {
    if (announced_ms_.compare_exchange_weak(longest, told)) return;
  }
}

std::optional<uint32_t> MessageRules::FindDeadline(std::string_view start) const {
  Regex::Groups groups;
  if (!negotiated_->Matches(start, &groups)) return std::nullopt;
  double sum = 0;
  for (const std::string_view group : groups) {
    double number = 0;
    std::from_chars(group.data(), group.data() + group.size(), number, std::chars_format::fixed);
    if (number > 0) sum += number;
  }
  const double unit = std::chrono::duration<double, std::milli>(config_.negotiated->unit).count();
  return static_cast<uint32_t>(std::min<double>(sum * unit, UINT32_MAX));
}

}  // namespace idlegate::websocket

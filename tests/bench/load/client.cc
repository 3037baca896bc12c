#include "tests/bench/load/client.h"

namespace idlegate::bench {

Client::Client(Poller& poller, UniqueFd fd, SSL_CTX* tls, const Script& script, Tally& tally,
               size_t id)
    : Link(poller, std::move(fd), tls),
      script_(script),
      tally_(tally),
      greeting_(script.Greeting(id)) {
  Send(greeting_);
}

void Client::Ask(const Exchange& exchange) {
  asked_at_ = Clock::now();
  unanswered_.push_back({asked_at_, exchange.reply, exchange.last_byte});
  Send(exchange.request);
}

void Client::OnBytes(std::string_view bytes) {
  if (!welcomed_) {
    welcome_ += bytes;
    welcomed_ = script_.IsWhole(welcome_);
    if (!welcomed_) return;
    ++tally_.welcomed;
    if (leaves_) FinishSending();
    return;
  }
  // Bytes that nobody asked for are a goodbye, or a message from the admin API.
  while (!bytes.empty() && !unanswered_.empty()) {
    Question& question = unanswered_.front();
    const std::string_view part = bytes.substr(0, question.missing.size());
    if (!question.missing.starts_with(part)) ++tally_.wrong_replies;
    question.missing.remove_prefix(part.size());
    bytes.remove_prefix(part.size());
    if (!question.missing.empty()) return;
    if (question.last_byte) {
      const size_t end = bytes.find(*question.last_byte);
      if (end == std::string_view::npos) return;
      bytes.remove_prefix(end + 1);
    }
    tally_.round_trips.push_back(Clock::now() - question.asked_at);
    unanswered_.erase(unanswered_.begin());
  }
  tally_.unasked_bytes += bytes.size();
}

void Client::OnEnd() {
  ended_at_ = Clock::now();
  ++tally_.ended;
  if (!dead_) Close();
}

}  // namespace idlegate::bench

#include "server/protocol/http/head_search.h"

#include <algorithm>

namespace idlegate {

HeadSearch HeadSearch::Run(HeadProgress& progress, HttpHead::Kind kind, std::string_view input) {
  using enum Outcome;
  // The first bytes show that a peer speaks some other protocol, so it is refused without waiting.
  constexpr size_t kSniffSize = 64;
  input = input.substr(0, HttpHead::kMaxSize);
  // A restored offset comes from another process, and may lie beyond the input.
  const size_t start = std::min<size_t>(progress.start, input.size());
  input.remove_prefix(start);
  if (progress.searched < kSniffSize && !HttpHead::CouldBegin(kind, input.substr(0, kSniffSize))) {
    return {kMalformed};
  }
  const size_t size = HttpHead::FindEnd(input, progress.searched);
  progress.searched = static_cast<uint16_t>(size == 0 ? input.size() : 0);
  if (size == 0) return {start + input.size() < HttpHead::kMaxSize ? kNeedMore : kTooLarge};
  std::optional<HttpHead> head = HttpHead::Parse(kind, input.substr(0, size));
  return {head ? kFound : kMalformed, start + size, std::move(head)};
}

HeadSearch HeadSearch::FinalResponse(HeadProgress& progress, std::string_view input) {
  HeadSearch search = Run(progress, HttpHead::Kind::kResponse, input);
  while (search.head && search.head->is_interim()) {
    progress.start = static_cast<uint16_t>(search.end);
    search = Run(progress, HttpHead::Kind::kResponse, input);
  }
  return search;
}

}  // namespace idlegate

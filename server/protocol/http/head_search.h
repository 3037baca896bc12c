// Waits for the end of an HTTP head, at a cost that grows only with the bytes that are new.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "server/protocol/http/http_head.h"

namespace idlegate {

struct HeadProgress {
  uint16_t start;     // Interim (1xx) responses come before this offset.
  uint16_t searched;  // So many bytes from there do not hold the end.
};

struct HeadSearch {
  enum class Outcome : uint8_t { kNeedMore, kFound, kMalformed, kTooLarge };

  static HeadSearch Run(HeadProgress& progress, HttpHead::Kind kind, std::string_view input);
  // Passes over interim responses, other than 101.
  static HeadSearch FinalResponse(HeadProgress& progress, std::string_view input);

  Outcome outcome = Outcome::kNeedMore;
  size_t end = 0;
  std::optional<HttpHead> head;
};

}  // namespace idlegate

// A POST of JSON, and what came of it.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "config/timeouts.h"

namespace idlegate {

struct HttpPost {
  [[nodiscard]] std::array<std::string_view, 3> parts() const {
    return {body, shared ? std::string_view(*shared) : "", end};
  }

  std::string body;
  std::vector<std::string> headers;
  // These follow `body`, so that a large part of it need not be copied.
  std::shared_ptr<const std::string> shared;
  std::string end;
};

struct HttpAnswer {
  static constexpr size_t kMaxBody = size_t{64} << 10;

  [[nodiscard]] bool succeeded() const { return status / 100 == 2; }
  // For the log, so with nothing of the body, which may hold secrets.
  [[nodiscard]] std::string Describe() const {
    return status != 0 ? "status " + std::to_string(status) : failure;
  }

  long status = 0;      // 0 unless a whole answer came.
  std::string failure;  // Why none came.
  bool timed_out = false;
  Duration retry_after{};
  std::string challenge;  // WWW-Authenticate.
  std::string body;       // Its first kMaxBody bytes.
};

}  // namespace idlegate

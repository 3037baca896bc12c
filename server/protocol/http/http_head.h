// The head of an HTTP/1 request or response.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace idlegate {

// Its views point into the text that was parsed.
struct HttpHead {
  static constexpr size_t kMaxSize = size_t{32} << 10;

  enum class Kind : uint8_t { kRequest, kResponse };

  struct Field {
    std::string_view name;
    std::string_view value;
    std::string_view line;  // As it came, with its ending.
  };

  // `text` is one whole head. Returns nothing if it is malformed.
  static std::optional<HttpHead> Parse(Kind kind, std::string_view text);
  // Whether `start` could be the beginning of a head.
  static bool CouldBegin(Kind kind, std::string_view start);
  // The size of the head that `input` starts with, or 0 if it has not ended. The first `scanned`
  // bytes are known not to hold its end.
  static size_t FindEnd(std::string_view input, size_t scanned);

  // Names are compared without regard to case.
  [[nodiscard]] size_t Count(std::string_view name) const;
  // The value of a field that is there exactly once.
  [[nodiscard]] std::optional<std::string_view> Only(std::string_view name) const;
  // The comma-separated elements of all fields of this name.
  [[nodiscard]] std::vector<std::string_view> List(std::string_view name) const;
  [[nodiscard]] bool Lists(std::string_view name, std::string_view token) const;
  // The head as it came, less the fields of these names and the empty line at its end.
  [[nodiscard]] std::string Without(const std::vector<std::string_view>& names) const;

  [[nodiscard]] bool is_interim() const { return status / 100 == 1 && status != 101; }

  [[nodiscard]] std::string_view Path() const { return target.substr(0, target.find('?')); }
  // The first query parameter of this name, decoded as a form is.
  [[nodiscard]] std::optional<std::string> Query(std::string_view name) const;

  std::string_view start_line;  // With its ending.
  std::string_view method;
  std::string_view target;
  int status = 0;
  bool is_1_x = false;
  bool is_1_1 = false;
  bool chunked = false;
  std::optional<uint64_t> content_length;
  std::vector<Field> fields;
};

// Only a form has + for a space.
std::string PercentDecoded(std::string_view text, bool form = false);
std::string AsciiLower(std::string_view text);

}  // namespace idlegate

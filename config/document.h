// One YAML document as a plain tree, with aliases and merges resolved and its size bounded.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "config/error.h"

namespace idlegate::config {

// The most that a file may hold, and the most that its aliases or variables may expand to.
inline constexpr size_t kMaxFileSize = size_t{1} << 20;

struct YamlNode {
  enum class Kind : uint8_t { kNull, kScalar, kList, kMap };
  struct Entry {
    const YamlNode* key;  // A scalar.
    const YamlNode* value;
    bool inherited = false;  // From a preset, or from the listener of a route.
  };

  Kind kind = Kind::kNull;
  FilePosition position;
  std::string text;
  // The text was written with an escape such as \xC0, which YAML reads as a character, not a byte.
  bool has_high_escape = false;
  // Or with one such as \012, which YAML reads as a zero byte and two digits.
  bool has_octal_escape = false;
  bool is_double_quoted = false;
  std::vector<const YamlNode*> items;
  std::vector<Entry> entries;  // Those written here, duplicates included, and then those merged in.
};

class Document {
 public:
  // Throws ConfigError.
  Document(std::string_view bytes, const std::string& file_name);

  [[nodiscard]] const YamlNode& root() const { return nodes_.front(); }

 private:
  std::deque<YamlNode> nodes_;
};

}  // namespace idlegate::config

// Appends the members of a JSON object to a string, with no tree in between.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace idlegate {

std::string Base64(std::string_view bytes);

// The caller writes the braces. Keys are plain words. A comma goes before each member but one
// that starts `out` or follows a brace.
class JsonWriter {
 public:
  explicit JsonWriter(std::string& out) : out_(out) {}

  // `text` is UTF-8.
  JsonWriter& Text(std::string_view key, std::string_view text);
  JsonWriter& Number(std::string_view key, uint64_t value);
  // `text` if the bytes are UTF-8, else `base64`.
  JsonWriter& Payload(std::string_view bytes);
  // Members that another writer made.
  JsonWriter& Members(std::string_view members);

 private:
  void Key(std::string_view key);
  void Separate();

  std::string& out_;
};

}  // namespace idlegate

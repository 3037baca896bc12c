// Appends JSON to a string, with no tree in between.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace idlegate {

std::string Base64(std::string_view bytes);

// The inside of a JSON string, without its quotes. Bytes over 0x7F are copied as they are, so a
// text may come in slices that cut a character in two.
void AppendJsonEscaped(std::string_view utf8, std::string& out);

// Keys are plain words. A comma goes before each member or element but one that starts `out` or
// follows a bracket, so the caller may write brackets itself, or go on where another writer ended.
class JsonWriter {
 public:
  explicit JsonWriter(std::string& out) : out_(out) {}

  // `text` is known to be UTF-8, and is not checked.
  JsonWriter& Text(std::string_view key, std::string_view text);
  JsonWriter& Number(std::string_view key, uint64_t value);
  // `text` if the bytes are UTF-8, else `base64`.
  JsonWriter& Payload(std::string_view bytes);
  // Members that another writer made.
  JsonWriter& Members(std::string_view members);

  // They nest 64 deep at most.
  JsonWriter& Object() { return Open(false); }
  JsonWriter& Array() { return Open(true); }
  // Closes the innermost object or array that this writer opened.
  JsonWriter& End();
  JsonWriter& Key(std::string_view key);

  // Any bytes: those that are not UTF-8 become U+FFFD, and every control character is escaped.
  JsonWriter& Value(std::string_view text);
  JsonWriter& Value(std::nullopt_t) { return Members("null"); }
  JsonWriter& Value(std::same_as<bool> auto truth) { return Members(truth ? "true" : "false"); }
  JsonWriter& Value(std::floating_point auto number) { return Real(number); }
  JsonWriter& Value(std::integral auto number)
    requires(!std::same_as<decltype(number), bool>)
  {
    return Integer(static_cast<int64_t>(number));
  }
  template <typename T>
  JsonWriter& Value(const std::optional<T>& value) {
    return value ? Value(*value) : Value(std::nullopt);
  }

  template <typename T>
  JsonWriter& Field(std::string_view key, const T& value) {
    return Key(key).Value(value);
  }

 private:
  JsonWriter& Open(bool array);
  JsonWriter& Integer(int64_t number);
  JsonWriter& Real(double number);
  void Separate();

  std::string& out_;
  uint64_t open_arrays_ = 0;  // A bit for each level, the innermost lowest; 0 is an object.
};

}  // namespace idlegate

// Writes nested JSON straight into a string. A page of sessions built as a tree costs far more.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace idlegate::admin {

class JsonDocument {
 public:
  JsonDocument& Object() { return Open('{', '}'); }
  JsonDocument& Array() { return Open('[', ']'); }
  // Closes the innermost object or array.
  JsonDocument& End();
  // `name` must need no escaping.
  JsonDocument& Key(std::string_view name);

  // Bytes that are not UTF-8 become U+FFFD.
  JsonDocument& Value(std::string_view text);
  JsonDocument& Value(std::nullopt_t) { return Literal("null"); }
  JsonDocument& Value(std::same_as<bool> auto truth) { return Literal(truth ? "true" : "false"); }
  JsonDocument& Value(std::floating_point auto number) { return Real(number); }
  JsonDocument& Value(std::integral auto number)
    requires(!std::same_as<decltype(number), bool>)
  {
    return Integer(static_cast<int64_t>(number));
  }
  template <typename T>
  JsonDocument& Value(const std::optional<T>& value) {
    return value ? Value(*value) : Value(std::nullopt);
  }

  template <typename T>
  JsonDocument& Field(std::string_view name, const T& value) {
    return Key(name).Value(value);
  }

  // The text, with a newline for the terminal's sake.
  std::string Take();

 private:
  JsonDocument& Open(char opener, char closer);
  JsonDocument& Literal(std::string_view text);
  JsonDocument& Integer(int64_t number);
  JsonDocument& Real(double number);
  void Separate();

  std::string text_;
  std::string closers_;
  bool needs_comma_ = false;
};

// {"name": value}
template <typename T>
std::string JsonObject(std::string_view name, const T& value) {
  return JsonDocument().Object().Field(name, value).End().Take();
}

}  // namespace idlegate::admin

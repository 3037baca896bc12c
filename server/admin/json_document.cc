#include "server/admin/json_document.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

namespace idlegate::admin {

JsonDocument& JsonDocument::End() {
  text_ += closers_.back();
  closers_.pop_back();
  needs_comma_ = true;
  return *this;
}

JsonDocument& JsonDocument::Key(std::string_view name) {
  Separate();
  text_ += '"';
  text_ += name;
  text_ += '"';
  text_ += ':';
  needs_comma_ = false;
  return *this;
}

JsonDocument& JsonDocument::Value(std::string_view text) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (!std::ranges::all_of(text, is_plain)) {
    return Literal(
        nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }
  Separate();
  text_ += '"';
  text_ += text;
  text_ += '"';
  return *this;
}

std::string JsonDocument::Take() {
  text_ += '\n';
  return std::move(text_);
}

JsonDocument& JsonDocument::Open(char opener, char closer) {
  Separate();
  text_ += opener;
  closers_ += closer;
  needs_comma_ = false;
  return *this;
}

JsonDocument& JsonDocument::Literal(std::string_view text) {
  Separate();
  text_ += text;
  return *this;
}

JsonDocument& JsonDocument::Integer(int64_t number) {
  const fmt::format_int digits(number);
  return Literal({digits.data(), digits.size()});
}

JsonDocument& JsonDocument::Real(double number) { return Literal(fmt::to_string(number)); }

void JsonDocument::Separate() {
  if (std::exchange(needs_comma_, true)) text_ += ',';
}

}  // namespace idlegate::admin

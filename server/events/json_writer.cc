#include "server/events/json_writer.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>

#include "server/protocol/utf8.h"

namespace idlegate {
namespace {

constexpr auto kNeedsEscape = [](char c) {
  return static_cast<uint8_t>(c) < 0x20 || c == '"' || c == '\\';
};

void AppendEscape(char c, std::string& out) {
  constexpr std::string_view kShort = "\"\\\n\r\t";
  constexpr std::string_view kLetters = "\"\\nrt";
  constexpr std::string_view kHex = "0123456789abcdef";
  out += '\\';
  if (const size_t at = kShort.find(c); at != std::string_view::npos) {
    out += kLetters[at];
  } else {
    out += {'u', '0', '0', kHex[c >> 4], kHex[c & 15]};
  }
}

}  // namespace

std::string Base64(std::string_view bytes) {
  // The encoder also writes a NUL, which lands on the string's own.
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                  reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

JsonWriter& JsonWriter::Text(std::string_view key, std::string_view text) {
  Key(key);
  out_ += '"';
  while (true) {
    const auto special = std::find_if(text.begin(), text.end(), kNeedsEscape);
    const size_t plain = special - text.begin();
    out_.append(text.data(), plain);
    if (special == text.end()) break;
    AppendEscape(*special, out_);
    text.remove_prefix(plain + 1);
  }
  out_ += '"';
  return *this;
}

JsonWriter& JsonWriter::Number(std::string_view key, uint64_t value) {
  Key(key);
  const fmt::format_int digits(value);
  out_.append(digits.data(), digits.size());
  return *this;
}

JsonWriter& JsonWriter::Payload(std::string_view bytes) {
  return IsUtf8(bytes) ? Text("text", bytes) : Text("base64", Base64(bytes));
}

JsonWriter& JsonWriter::Members(std::string_view members) {
  Separate();
  out_ += members;
  return *this;
}

void JsonWriter::Key(std::string_view key) {
  Separate();
  out_ += '"';
  out_ += key;
  out_ += "\":";
}

void JsonWriter::Separate() {
  if (!out_.empty() && out_.back() != '{') out_ += ',';
}

}  // namespace idlegate

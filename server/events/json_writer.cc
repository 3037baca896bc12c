#include "server/events/json_writer.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <cstring>

#include "server/protocol/utf8.h"

namespace idlegate {
namespace {

using namespace std::string_view_literals;

constexpr auto kNeedsEscape = [](char c) {
  return static_cast<uint8_t>(c) < 0x20 || c == '"' || c == '\\';
};

// Subtracting `bound` from every byte of a word borrows from the top bit of one that is below it.
constexpr uint64_t kEachByte = 0x0101010101010101;
bool HasByteBelow(uint64_t word, uint8_t bound) {
  return ((word - kEachByte * bound) & ~word & kEachByte * 0x80) != 0;
}
bool HasByte(uint64_t word, char byte) { return HasByteBelow(word ^ kEachByte * byte, 1); }

// How many of the first bytes need no escape.
size_t PlainPrefixSize(std::string_view text) {
  size_t size = 0;
  for (uint64_t word = 0; size + sizeof word <= text.size(); size += sizeof word) {
    std::memcpy(&word, text.data() + size, sizeof word);
    if (HasByteBelow(word, 0x20) || HasByte(word, '"') || HasByte(word, '\\')) break;
  }
  while (size < text.size() && !kNeedsEscape(text[size])) ++size;
  return size;
}

// Growing the string once is much faster than appending each short part.
void AppendAll(std::string& out, const auto&... parts) {
  const size_t size = out.size();
  out.resize(size + (parts.size() + ...));
  char* at = out.data() + size;
  ((at = std::copy(parts.begin(), parts.end(), at)), ...);
}

void AppendEscape(uint8_t c, std::string& out) {
  constexpr std::string_view kShort = "\"\\\n\r\t";
  constexpr std::string_view kLetters = "\"\\nrt";
  constexpr std::string_view kHex = "0123456789abcdef";
  out += '\\';
  if (const size_t at = kShort.find(static_cast<char>(c)); at != std::string_view::npos) {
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

void AppendJsonEscaped(std::string_view utf8, std::string& out) {
  while (true) {
    const size_t plain = PlainPrefixSize(utf8);
    out.append(utf8.data(), plain);
    if (plain == utf8.size()) return;
    AppendEscape(utf8[plain], out);
    utf8.remove_prefix(plain + 1);
  }
}

JsonWriter& JsonWriter::Text(std::string_view key, std::string_view text) {
  Separate();
  if (PlainPrefixSize(text) == text.size()) {
    AppendAll(out_, "\""sv, key, "\":\""sv, text, "\""sv);
    return *this;
  }
  AppendAll(out_, "\""sv, key, "\":\""sv);
  AppendJsonEscaped(text, out_);
  out_ += '"';
  return *this;
}

JsonWriter& JsonWriter::Number(std::string_view key, uint64_t value) {
  Separate();
  const fmt::format_int digits(value);
  AppendAll(out_, "\""sv, key, "\":"sv, std::string_view(digits.data(), digits.size()));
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

JsonWriter& JsonWriter::End() {
  out_ += (open_arrays_ & 1) != 0 ? ']' : '}';
  open_arrays_ >>= 1;
  return *this;
}

JsonWriter& JsonWriter::Key(std::string_view key) {
  Separate();
  AppendAll(out_, "\""sv, key, "\":"sv);
  return *this;
}

JsonWriter& JsonWriter::Value(std::string_view text) {
  Separate();
  out_ += '"';
  while (true) {
    const size_t ascii =
        std::ranges::find_if(text, [](uint8_t c) { return c >= 0x7F; }) - text.begin();
    AppendJsonEscaped(text.substr(0, ascii), out_);
    text.remove_prefix(ascii);
    if (text.empty()) break;
    const std::string_view character = FirstCharacter(text);
    if (character.empty()) {
      out_ += "\\ufffd";
    } else if (IsControlCharacter(character)) {
      AppendEscape(character.back(), out_);
    } else {
      out_ += character;
    }
    text.remove_prefix(std::max<size_t>(character.size(), 1));
  }
  out_ += '"';
  return *this;
}

JsonWriter& JsonWriter::Open(bool array) {
  Separate();
  out_ += array ? '[' : '{';
  open_arrays_ = open_arrays_ << 1 | static_cast<uint64_t>(array);
  return *this;
}

JsonWriter& JsonWriter::Integer(int64_t number) {
  const fmt::format_int digits(number);
  return Members({digits.data(), digits.size()});
}

JsonWriter& JsonWriter::Real(double number) { return Members(fmt::to_string(number)); }

void JsonWriter::Separate() {
  if (out_.empty()) return;
  const char last = out_.back();
  if (last != '{' && last != '[' && last != ':') out_ += ',';
}

}  // namespace idlegate

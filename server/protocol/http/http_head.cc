#include "server/protocol/http/http_head.h"

#include <llhttp.h>

#include <algorithm>
#include <charconv>

namespace idlegate {
namespace {

char LowerLetter(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

bool SameWord(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right, {}, LowerLetter, LowerLetter);
}

std::string_view Trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

// Removes what comes before the next `separator` from `text`, with the separator, and returns it.
std::string_view TakeUntil(char separator, std::string_view& text) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

int OnTarget(llhttp_t* parser, const char* at, size_t size) {
  static_cast<HttpHead*>(parser->data)->target = {at, size};
  return 0;
}

int OnHeadEnd(llhttp_t* parser) {
  HttpHead& head = *static_cast<HttpHead*>(parser->data);
  if (parser->type == HTTP_REQUEST) {
    head.method = llhttp_method_name(static_cast<llhttp_method_t>(parser->method));
  }
  head.status = parser->status_code;
  head.is_1_x = parser->http_major == 1;
  head.is_1_1 = head.is_1_x && parser->http_minor >= 1;
  head.chunked = (parser->flags & F_CHUNKED) != 0;
  if ((parser->flags & F_CONTENT_LENGTH) != 0) head.content_length = parser->content_length;
  return HPE_PAUSED;
}

// HPE_PAUSED for a whole head, and HPE_OK for the start of one.
llhttp_errno_t RunParser(HttpHead::Kind kind, std::string_view text, HttpHead& head) {
  llhttp_settings_t settings{};
  settings.on_url = OnTarget;
  settings.on_headers_complete = OnHeadEnd;
  llhttp_t parser;
  llhttp_init(&parser, kind == HttpHead::Kind::kRequest ? HTTP_REQUEST : HTTP_RESPONSE, &settings);
  parser.data = &head;
  return llhttp_execute(&parser, text.data(), text.size());
}

}  // namespace

std::optional<HttpHead> HttpHead::Parse(Kind kind, std::string_view text) {
  HttpHead head;
  if (RunParser(kind, text, head) != HPE_PAUSED) return std::nullopt;
  // Lines are relayed as they came, so each must be one that every parser reads alike: not folded,
  // and ended by CRLF, whatever this version of llhttp tolerates.
  while (text != "\r\n") {
    const size_t end = text.find('\r', text.starts_with("\r\n") && head.start_line.empty() ? 2 : 0);
    if (end == std::string_view::npos || text.find('\n', 2) != end + 1) return std::nullopt;
    const std::string_view line = text.substr(0, end + 2);
    text.remove_prefix(line.size());
    if (head.start_line.empty()) {
      head.start_line = line;
      continue;
    }
    const size_t colon = line.find_first_of(": \t");
    if (colon == std::string_view::npos || line[colon] != ':') return std::nullopt;
    head.fields.push_back({line.substr(0, colon), Trimmed(line.substr(colon + 1)), line});
  }
  return head;
}

bool HttpHead::CouldBegin(Kind kind, std::string_view start) {
  HttpHead head;
  const llhttp_errno_t outcome = RunParser(kind, start, head);
  return outcome == HPE_OK || outcome == HPE_PAUSED;
}

size_t HttpHead::FindEnd(std::string_view input, size_t scanned) {
  for (size_t at = scanned; (at = input.find('\n', at)) != std::string_view::npos; ++at) {
    const std::string_view before = input.substr(0, at);
    if (before.ends_with("\n\r") || before.ends_with('\n')) return at + 1;
  }
  return 0;
}

size_t HttpHead::Count(std::string_view name) const {
  return std::ranges::count_if(fields, [&](const Field& it) { return SameWord(it.name, name); });
}

std::optional<std::string_view> HttpHead::Only(std::string_view name) const {
  std::optional<std::string_view> value;
  for (const Field& field : fields) {
    if (!SameWord(field.name, name)) continue;
    if (value) return std::nullopt;
    value = field.value;
  }
  return value;
}

std::vector<std::string_view> HttpHead::List(std::string_view name) const {
  std::vector<std::string_view> elements;
  for (const Field& field : fields) {
    if (!SameWord(field.name, name)) continue;
    for (std::string_view rest = field.value; !rest.empty();) {
      const std::string_view element = Trimmed(TakeUntil(',', rest));
      if (!element.empty()) elements.push_back(element);
    }
  }
  return elements;
}

bool HttpHead::Lists(std::string_view name, std::string_view token) const {
  return std::ranges::any_of(List(name), [&](std::string_view it) { return SameWord(it, token); });
}

std::string HttpHead::Without(const std::vector<std::string_view>& names) const {
  std::string text(start_line);
  for (const Field& field : fields) {
    const auto names_it = [&](std::string_view name) { return SameWord(field.name, name); };
    if (std::ranges::none_of(names, names_it)) text += field.line;
  }
  return text;
}

std::optional<std::string> HttpHead::Query(std::string_view name) const {
  std::string_view rest = target.substr(0, target.find('#'));
  TakeUntil('?', rest);
  while (!rest.empty()) {
    std::string_view parameter = TakeUntil('&', rest);
    if (PercentDecoded(TakeUntil('=', parameter), true) == name)
      return PercentDecoded(parameter, true);
  }
  return std::nullopt;
}

std::string PercentDecoded(std::string_view text, bool form) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    const char* const digits = text.data() + at + 1;
    uint8_t byte = 0;
    if (text[at] == '%' && at + 2 < text.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      decoded += static_cast<char>(byte);
      at += 2;
    } else {
      decoded += form && text[at] == '+' ? ' ' : text[at];
    }
  }
  return decoded;
}

std::string AsciiLower(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), LowerLetter);
  return lower;
}

}  // namespace idlegate

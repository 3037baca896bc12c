// The tree is built from yaml-cpp's events. Its own tree would hide duplicate keys, merges, later
// documents and cycles.
#include "config/document.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <sstream>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "config/text.h"

namespace idlegate::config {
namespace {

constexpr size_t kMaxDepth = 32;

struct Unreadable {
  FilePosition position;
  std::string cause;
};

FilePosition PositionOf(const YAML::Mark& mark) {
  return {std::max(mark.line, 0) + 1, std::max(mark.column, 0) + 1};
}

// UTF-8 with every line ended by LF, so that the parser's marks are offsets into it.
std::string Normalize(std::string_view bytes) {
  if (bytes.size() > kMaxFileSize) throw Unreadable{{}, "the file is larger than 1MiB"};
  std::optional<std::string> converted;
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    converted = ToUtf8(bytes, "UTF-16");
    if (converted) bytes = *converted;
  }
  while (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);

  std::string text;
  FilePosition position;
  char previous = 0;
  for (const char c : bytes) {
    if (std::exchange(previous, c) == '\r' && c == '\n') continue;
    const bool ends_line = c == '\r' || c == '\n';
    if (!ends_line && c != '\t' && HasControl({&c, 1})) {
      throw Unreadable{position, "a control character; save the file as plain text, in UTF-8"};
    }
    text += ends_line ? '\n' : c;
    position = ends_line ? FilePosition{position.line + 1, 1}
                         : FilePosition{position.line, position.column + 1};
  }
  if (!text.ends_with('\n')) text += '\n';
  return text;
}

std::string_view LineAt(std::string_view text, size_t offset) {
  offset = std::min(offset, text.size() - 1);
  const size_t start = offset == 0 ? 0 : text.rfind('\n', offset - 1) + 1;
  return text.substr(start, text.find('\n', offset) - start);
}

// What people most often mean by a line that is not YAML.
std::string HintFor(std::string_view text, size_t offset) {
  const std::string_view line = LineAt(text, offset);
  const size_t indent = line.find_first_not_of(' ');
  if (indent != kNone && line[indent] == '\t') return "; indent with spaces, not tabs";
  // One after a colon makes the parser stumble only on the next line.
  const std::string_view above = LineAt(text, std::max<size_t>(line.data() - text.data(), 1) - 1);
  if (line.find("\u00A0") != kNone || above.find(":\u00A0") != kNone) {
    return "; this line or the one above holds a non-breaking space";
  }
  if (line.starts_with("```")) return "; remove the ``` around the text";
  if (line.find("]:") != kNone) return "; put an IPv6 address in quotes: \"[::1]:7000\"";
  if (line.find("${") != kNone) return "; inside { } or [ ], put a ${NAME} in quotes";
  return "; check the indentation, and put a value with punctuation in quotes";
}

class TreeBuilder : public YAML::EventHandler {
 public:
  TreeBuilder(std::string_view text, std::deque<YamlNode>& nodes) : text_(text), nodes_(nodes) {}

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (nodes_.empty()) return;
    // The parser also starts one at any token that it cannot place, and does so without end.
    const std::string_view line = LineAt(text_, mark.pos);
    throw Unreadable{PositionOf(mark),
                     line.starts_with("---")
                         ? "a second document starts here; a file holds one"
                         : "not valid YAML: unexpected text" + HintFor(text_, mark.pos)};
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    Open(YamlNode::Kind::kNull, mark, "", anchor);
    Close();
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    YamlNode& node = Open(YamlNode::Kind::kScalar, mark, tag, anchor);
    node.text = value;
    size_ += value.size();
    if (tag != "?") InspectQuotes(node, mark.pos);
    Close();
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) {
      throw Unreadable{PositionOf(mark), "this alias is inside the value that it names"};
    }
    size_ += found->second.size;
    if (size_ > kMaxFileSize) throw Unreadable{PositionOf(mark), "aliases expand past 1MiB"};
    open_.back().node->items.push_back(found->second.node);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    Open(YamlNode::Kind::kList, mark, tag, anchor);
  }
  void OnSequenceEnd() override { Close(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    Open(YamlNode::Kind::kMap, mark, tag, anchor);
  }
  void OnMapEnd() override {
    PairUp(*open_.back().node);
    Close();
  }

 private:
  struct Unfinished {
    YamlNode* node;
    YAML::anchor_t anchor;
    size_t size_before;
  };
  struct Anchored {
    const YamlNode* node;
    size_t size;
  };

  YamlNode& Open(YamlNode::Kind kind, const YAML::Mark& mark, const std::string& tag,
                 YAML::anchor_t anchor) {
    const FilePosition position = PositionOf(mark);
    if (open_.size() > kMaxDepth) throw Unreadable{position, "nested deeper than 32 levels"};
    if (tag.size() > 1 && tag != "tag:yaml.org,2002:str") {
      throw Unreadable{position, "YAML tags are not supported; quote a value that starts with !"};
    }
    YamlNode& node = nodes_.emplace_back(YamlNode{.kind = kind, .position = position});
    open_.push_back({&node, anchor, size_++});
    return node;
  }

  void Close() {
    const Unfinished done = open_.back();
    open_.pop_back();
    if (done.anchor != YAML::NullAnchor) {
      anchors_[done.anchor] = {done.node, size_ - done.size_before};
    }
    if (!open_.empty()) open_.back().node->items.push_back(done.node);
  }

  // The parser lets a quote run over the keys below it, or to the end of the file.
  void InspectQuotes(YamlNode& node, size_t offset) const {
    std::string_view rest = text_.substr(offset);
    while (rest.starts_with('&') || rest.starts_with('!')) {
      rest.remove_prefix(rest.find_first_of(" \t\n"));
      TakeWhile(rest, " \t\n");
    }
    if (!rest.starts_with('"') && !rest.starts_with('\'')) return;
    const char quote = rest[0];
    node.is_double_quoted = quote == '"';
    size_t key_indent = kNone;
    for (size_t i = 1; i + 1 < rest.size(); ++i) {
      if (rest[i] == quote) {
        if (quote == '"' || rest[i + 1] != quote) return;
        ++i;
      } else if (rest[i] == '\\' && quote == '"') {
        ++i;
        if (rest[i] == 'x' && rest[i + 1] >= '8') node.has_high_escape = true;
        if (rest[i] == '0' && rest[i + 1] >= '0' && rest[i + 1] <= '7')
          node.has_octal_escape = true;
      } else if (rest[i] == '\n') {
        if (key_indent == kNone) key_indent = LineAt(text_, offset).find_first_not_of(" -");
        const size_t next = rest.find_first_not_of(' ', i + 1);
        if (rest[next] != '\n' && next - i - 1 <= key_indent) break;
      }
    }
    throw Unreadable{node.position, "this quote is never closed"};
  }

  // Turns the keys and values that were gathered as items into entries.
  static void PairUp(YamlNode& map) {
    const std::vector<const YamlNode*> items = std::exchange(map.items, {});
    std::vector<const YamlNode*> merged;
    for (size_t i = 0; i + 1 < items.size(); i += 2) {
      const YamlNode* key = items[i];
      const YamlNode* value = items[i + 1];
      if (key->kind != YamlNode::Kind::kScalar) {
        throw Unreadable{key->position,
                         "a key must be a name; put a value with [ ] or { } in quotes, as in "
                         "\"[::1]:7000\""};
      }
      if (key->text != "<<") {
        map.entries.push_back({key, value});
      } else if (value->kind == YamlNode::Kind::kList) {
        merged.insert(merged.end(), value->items.begin(), value->items.end());
      } else {
        merged.push_back(value);
      }
    }
    if (!merged.empty()) Merge(merged, map);
  }

  // A key that the map has wins, and so does one from an earlier source.
  static void Merge(const std::vector<const YamlNode*>& sources, YamlNode& map) {
    std::unordered_set<std::string_view> taken;
    size_t counted = 0;
    for (const YamlNode* source : sources) {
      if (source->kind != YamlNode::Kind::kMap) {
        throw Unreadable{map.position, "<< takes a map, such as *defaults, or a list of maps"};
      }
      for (; counted < map.entries.size(); ++counted) taken.insert(map.entries[counted].key->text);
      for (const YamlNode::Entry& entry : source->entries) {
        if (!taken.contains(entry.key->text)) map.entries.push_back(entry);
      }
    }
  }

  std::string_view text_;
  std::deque<YamlNode>& nodes_;
  std::vector<Unfinished> open_;
  std::unordered_map<YAML::anchor_t, Anchored> anchors_;
  size_t size_ = 0;  // Of all that was read, with each alias counted as a copy.
};

void Parse(const std::string& text, std::deque<YamlNode>& nodes) {
  std::istringstream stream(text);
  TreeBuilder builder(text, nodes);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    throw Unreadable{PositionOf(error.mark),
                     "not valid YAML: " + Quoted(error.msg) + HintFor(text, error.mark.pos)};
  }
}

}  // namespace

Document::Document(std::string_view bytes, const std::string& file_name) {
  try {
    Parse(Normalize(bytes), nodes_);
  } catch (const Unreadable& fault) {
    throw ConfigError(file_name, {{fault.position, "", fault.cause}});
  }
  if (nodes_.empty()) nodes_.emplace_back();
}

}  // namespace idlegate::config

// Writes the effective settings as YAML that the parser reads back to the same settings.
#include <fmt/core.h>

#include <utility>

#include "config/load.h"

namespace idlegate::config {
namespace {

// Visits the table of keys, and writes a line for each that has a use and a value.
class KeyDescriber : public KeyVisitor {
 public:
  template <typename T>
  void operator()(std::string_view name, const T& member, const Kind<T>& kind, std::string_view,
                  const KeyOptions& options = {}) {
    const std::string value = kind.show(member);
    if (value.empty() || !options.shown || !HasUse(options)) return;
    Put(options.remark.empty() ? fmt::format("{}: {}", name, value)
                               : fmt::format("# {}: {}, {}", name, value, options.remark));
  }

  void Map(std::string_view name, std::string_view, const MapOptions& options,
           const std::function<void()>& rows) {
    if (!HasUse(options)) return;
    if (options.shown_off || options.is_off()) return Put(fmt::format("{}: off", name));
    const std::string lines = Indented(rows);
    if (lines.empty()) return;
    Put(fmt::format("{}:", name));
    out_ += lines;
  }

  void Listeners(std::string_view name, const Config& config, std::string_view) {
    Put(fmt::format("{}:", name));
    for (const auto& listener : config.listeners) {
      ListenerConfig copy = *listener;
      std::string item = Indented([&] { ListenerKeys(*this, copy, {}); }, 4);
      item[indent_ + 2] = '-';
      out_ += item;
    }
  }

  [[nodiscard]] const std::string& text() const { return out_; }

 private:
  static bool HasUse(const auto& options) {
    return !options.lacks_upstream && options.no_use.empty();
  }

  void Put(std::string_view line) { out_.append(indent_, ' ').append(line).append("\n"); }

  // The lines that `rows` writes, set in by `more` spaces.
  std::string Indented(const std::function<void()>& rows, size_t more = 2) {
    std::string outer = std::exchange(out_, {});
    indent_ += more;
    rows();
    indent_ -= more;
    return std::exchange(out_, std::move(outer));
  }

  std::string out_;
  size_t indent_ = 0;
};

}  // namespace
}  // namespace idlegate::config

namespace idlegate {

std::string DescribeConfig(Config config) {
  config::KeyDescriber describer;
  config::RootKeys(describer, config);
  return describer.text();
}

}  // namespace idlegate

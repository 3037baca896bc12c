// Writes the effective settings as YAML that the parser reads back to the same settings.
#include <fmt/core.h>

#include <utility>

#include "config/load.h"
#include "config/process_keys.h"

namespace idlegate::config {
namespace {

// Visits the table of keys, and writes a line for each that has a use and a value.
class KeyDescriber : public KeyVisitor {
 public:
  template <typename T>
  void operator()(std::string_view name, const T& member, const Kind<T>& kind, std::string_view,
                  const KeyOptions& options = {}) {
    const std::string value = kind.show(member);
    if (value.empty() || !options.shown || !HasUse(name, options)) return;
    Put(options.remark.empty() ? fmt::format("{}: {}", name, value)
                               : fmt::format("# {}: {}, {}", name, value, options.remark));
  }

  void Map(std::string_view name, std::string_view, const MapOptions& options,
           const std::function<void()>& rows) {
    if (!HasUse(name, options)) return;
    if (options.shown_off || options.is_off()) return Put(fmt::format("{}: off", name));
    const std::string outer = std::exchange(prefix_, fmt::format("{}{}.", prefix_, name));
    const std::string lines = Indented(rows);
    prefix_ = outer;
    if (lines.empty()) return;
    Put(fmt::format("{}:", name));
    out_ += lines;
  }

  void Listeners(std::string_view name, const Config& config, std::string_view) {
    Put(fmt::format("{}:", name));
    for (const auto& listener : config.listeners) {
      PutItem([&] {
        Describe(*listener, listener->routed ? BearsOnPort : Any);
        if (listener->routed) Put("routes:");
        for (const auto& route : listener->routes) {
          PutItem([&] {
            ListenerConfig copy = *route;
            RouteKeys(*this, copy);
            Describe(*route, [](std::string_view key) { return !IsPortKey(key); });
          });
        }
      });
    }
  }

  [[nodiscard]] const std::string& text() const { return out_; }

 private:
  using Scope = bool (*)(std::string_view dotted_key);

  static bool Any(std::string_view) { return true; }

  [[nodiscard]] bool HasUse(std::string_view name, const auto& options) const {
    return !options.lacks_upstream && options.no_use.empty() && scope_(prefix_ + std::string(name));
  }

  void Describe(ListenerConfig listener, Scope scope) {
    scope_ = scope;
    ListenerKeys(*this, listener, {});
    scope_ = Any;
  }

  void PutItem(const std::function<void()>& rows) {
    std::string item = Indented(rows, 4);
    item[indent_ + 2] = '-';
    out_ += item;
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
  std::string prefix_;
  Scope scope_ = Any;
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

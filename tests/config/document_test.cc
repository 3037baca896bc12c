// The file as people save it, and the corners of YAML.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <random>

#include "tests/config/helpers.h"

namespace idlegate {
namespace {

using namespace std::chrono_literals;

const std::string kClean =
    "node: gw\n"
    "listeners:\n"
    "  - listen: 127.0.0.1:7000\n"
    "    protocol: line\n"
    "    messages: echo\n"
    "    timeouts: {heartbeat: 30s, idle: off}\n";

std::string Replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string Utf16(const std::string& ascii, bool big_endian) {
  std::string bytes = big_endian ? "\xFE\xFF" : "\xFF\xFE";
  for (const char c : ascii) bytes += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return bytes;
}

TEST_CASE("the way in which a file was saved changes nothing") {
  const std::string expected = DescribeConfig(Parse(kClean));
  const std::string crlf = Replaced(kClean, "\n", "\r\n");
  for (const std::string& text :
       {"\xEF\xBB\xBF" + kClean, crlf, Replaced(kClean, "\n", "\r"), Utf16(crlf, false),
        Utf16(kClean, true), Replaced(kClean, "\n", "  # caf\xE9\n\n"), "---\n" + kClean + "...\n",
        kClean.substr(0, kClean.size() - 1), Replaced(kClean, "line", "LINE"),
        Replaced(kClean, "off", "Off"), Replaced(kClean, "off", "false"),
        Replaced(kClean, "30s", "'30 S'")}) {
    CAPTURE(text);
    CHECK(DescribeConfig(Parse(text)) == expected);
  }
}

TEST_CASE("a fault has the same position in any encoding") {
  const std::string text = Replaced(kClean, "30s", "30");
  for (const std::string& saved : {text, "\xEF\xBB\xBF" + text, Utf16(text, false)}) {
    CheckOneFault(saved, "a.yaml:6:27: listeners[0].timeouts.heartbeat: 30 has no unit; write 30s");
  }
}

TEST_CASE("anchors and merges work, and a key of the map itself wins") {
  const Config config = Parse(
      "x-slow: &slow {idle: 1h, write: 2m}\n"
      "x-fast: &fast {idle: 1m, connect: 1s}\n"
      "listeners:\n"
      "  - &base {listen: 127.0.0.1:1, protocol: raw, upstream: a:1, timeouts: *slow}\n"
      "  - timeouts: {write: 3m, <<: [*fast, *slow]}\n"
      "    <<: *base\n"
      "    listen: 127.0.0.1:2\n");
  CHECK(config.listeners[0]->timeouts.idle == 1h);
  const ListenerConfig& second = *config.listeners[1];
  CHECK(second.listen.port == 2);
  CHECK(second.upstreams.at(0).host == "a");
  CHECK(second.timeouts.idle == 1min);
  CHECK(second.timeouts.write == 3min);
  CHECK(second.timeouts.connect == 1s);
}

TEST_CASE("what YAML would let pass in silence is refused") {
  CheckOneFault(kClean + "node: other\n", "a.yaml:7:1: node: duplicate key; it is also on line 1");
  CheckOneFault(kClean + "---\nworkers: 2\n", "a.yaml:7:1: a second document");
  CheckOneFault(kClean + "x-a: &a [*a]\n", "a.yaml:7:10: this alias is inside");
  CheckOneFault(kClean + "<<: 3\n", "<< takes a map");
  CheckOneFault(kClean + "handoff: null\n", "a.yaml:7:1: handoff: has no value");
  CheckOneFault(kClean + "handoff: !env PATH\n", "tags are not supported");
  CheckOneFault(kClean + "    goodbye: \"BYE\nworkers: 2\n", "a.yaml:7:14: this quote is never");
  CheckOneFault(kClean + "    goodbye: 'it''s", "a.yaml:7:14: this quote is never closed");
  CheckOneFault(kClean + "    goodbye: \"a\n    name: b\"\n", "this quote is never closed");
  CheckOneFault(kClean + "    goodbye: \"\\xC0\"\n", "write {hex:");
  CheckOneFault(kClean + "    goodbye: caf\xE9\n", "goodbye: is not UTF-8");
  CheckOneFault(kClean + "    goodbye: \u201CBYE\u201D\n", "curly quote");
  CheckOneFault(kClean + "    line:\n      delimiter: #\n", "starts with # or is null");
  CHECK(Parse(kClean + "workers: 010\n").workers == 10);
  CHECK(Parse(kClean + "    goodbye: \"a\n      b\\\\xC0\"\n").listeners[0]->goodbye == "a b\\xC0");
}

TEST_CASE("a line that is not YAML gets a hint") {
  CheckOneFault(Replaced(kClean, "127.0.0.1", "[::1]"), "\"[::1]:7000\"");
  CheckOneFault(Replaced(kClean, "    protocol", "\tprotocol"), "not tabs");
  CheckOneFault(Replaced(kClean, "30s", "${T}"), "put a ${NAME} in quotes");
  CheckOneFault(Replaced(kClean, "protocol: ", "protocol:\u00A0"), "non-breaking space");
  CheckOneFault("```yaml\n" + kClean + "```\n", "remove the ```");
  CheckOneFault(",", "a.yaml:1:1: not valid YAML");
  CheckOneFault(std::string("a: b\0", 5), "a.yaml:1:5: a control character");
  CheckOneFault("", "listeners: missing");
  CheckOneFault("hello", "expected keys and values");
}

TEST_CASE("a file that is too large, expands too far or nests too deeply is refused") {
  const std::string full = kClean + "#" + std::string((1 << 20) - kClean.size() - 1, 'x');
  CHECK(Faults(full).empty());
  CheckOneFault(full + "x", "larger than 1MiB");
  std::string laughs = "x-0: &a0 [ha, ha]\n";
  for (int i = 1; i < 64; ++i) {
    const std::string alias = "*a" + std::to_string(i - 1);
    laughs += Replaced(Replaced("x-N: &aN [A, A]\n", "N", std::to_string(i)), "A", alias);
  }
  CheckOneFault(laughs, "aliases expand past 1MiB");
  CheckOneFault("x-a: " + std::string(5000, '[') + std::string(5000, ']'), "nested deeper");
}

TEST_CASE("variables are filled in after parsing") {
  setenv("GW_TEXT", "a: [b #c ${GW_EMPTY}", 1);
  setenv("GW_EMPTY", "", 1);
  unsetenv("GW_UNSET");
  const auto node = [](const std::string& value) {
    return Parse(Replaced(kClean, "gw", value)).node;
  };
  CHECK(node("${GW_TEXT}") == "a: [b #c ${GW_EMPTY}");
  CHECK(node("${GW_UNSET:-x}-${GW_EMPTY:-y}${GW_EMPTY}") == "x-y");
  CHECK(node("$${GW_UNSET} $$GPS $5") == "${GW_UNSET} $$GPS $5");
  CheckOneFault(kClean + "drain: ${GW_UNSET}\n", "drain: the variable \"GW_UNSET\" is not set");
  CheckOneFault(kClean + "drain: ${GW_UNSET\n", "has no closing }");
  CheckOneFault(kClean + "drain: ${GW_UNSET-5s}\n", "${NAME:-default}");
  CheckOneFault(kClean + "admin: {listen: a:1, token: '${GW_EMPTY}'}\n", "admin.token: is empty");
}

TEST_CASE("a file that cannot be read is a fault like any other") {
  CHECK_THROWS_WITH_AS(LoadConfig("/no/such.yaml", Protocols()),
                       "/no/such.yaml:1:1: cannot read it: No such file or directory", ConfigError);
  CHECK_THROWS_WITH_AS(LoadConfig("/", Protocols()), "/:1:1: cannot read it: Is a directory",
                       ConfigError);
  CHECK_THROWS_WITH_AS(LoadConfig("/dev/zero", Protocols()),
                       "/dev/zero:1:1: the file is larger than 1MiB", ConfigError);
}

TEST_CASE("the admin address can be read from a file with faults elsewhere") {
  const int file = memfd_create("config", MFD_CLOEXEC);
  const std::string path = "/proc/self/fd/" + std::to_string(file);
  dprintf(file, "listeners: ${GW_UNSET}\nadmin:\n  listen: a:1\n");
  CHECK(LoadAdminConfig(path)->listen == HostPort{"a", 1});
  dprintf(file, "  tokn: b\n");
  CHECK_THROWS_AS(LoadAdminConfig(path), ConfigError);
  close(file);
}

TEST_CASE("a damaged file is refused with a position, or is accepted and describes itself") {
  constexpr std::string_view kDamage = "\"'\\[]{}:,&*!|>-#?%$\n\t 0x\xC0";
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    std::string text = kClean + "    heartbeat: {ping: &p \"A\\tB\", pong: *p}\n";
    for (int edit = 0; edit <= round % 3; ++edit) {
      const size_t at = random() % text.size();
      const size_t cut = random() % 3;
      text.replace(at, cut, 1, kDamage[random() % kDamage.size()]);
    }
    CAPTURE(text);
    const std::string faults = Faults(text);
    if (faults.empty()) {
      const std::string described = DescribeConfig(Parse(text));
      CHECK(DescribeConfig(Parse(described)) == described);
    } else {
      CHECK(faults.starts_with("a.yaml:"));
    }
  }
}

}  // namespace
}  // namespace idlegate

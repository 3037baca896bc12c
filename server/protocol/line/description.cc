// Which keys `protocol: line` takes, with its defaults and checks.
#include <algorithm>

#include "config/listener.h"

namespace idlegate::line {
namespace {

constexpr std::array kIdentitySources{IdentitySource::kFirstFrame};

void CheckFitsOneLine(const std::string& text, const ListenerConfig& listener) {
  const std::string& delimiter = listener.line_delimiter;
  const bool fits = delimiter.empty()
                        ? text.find('\n') == std::string::npos && !text.ends_with('\r')
                        : (text + delimiter).find(delimiter) == text.size();
  if (!fits)
    throw config::BadValue{"holds the line's delimiter; leave it out, as the gateway adds it"};
}

size_t MeasureHeartbeat(const BytePattern& frame, Match, const ListenerConfig& listener) {
  CheckFitsOneLine(frame.bytes, listener);
  const std::string& delimiter = listener.line_delimiter;
  return frame.bytes.size() + (delimiter.empty() ? 2 : delimiter.size());
}

void CheckDelimiter(const config::Section& section, const ListenerConfig& listener) {
  section.Within("line", [&](const config::Section& line) {
    const auto is_long = [](const std::string& bytes) { return bytes.size() > 8; };
    if (is_long(listener.line_delimiter)) line.Report("delimiter", "is longer than 8 bytes");
    if (listener.line_starts.size() > 8 || std::ranges::any_of(listener.line_starts, is_long)) {
      line.Report("start", "takes at most 8 entries of at most 8 bytes");
    }
  });
}

void CheckName(const config::Section& section, const ListenerConfig& listener) {
  const std::string& delimiter = listener.line_delimiter;
  config::CheckNameAvoids(section, listener.identity, delimiter.empty() ? "\n" : delimiter);
}

}  // namespace

extern const ProtocolDescription kDescription{
    .name = "line",
    .needs_heartbeat_timeout = true,
    .identity_sources = kIdentitySources,
    .takes_heartbeats = true,
    .takes_upstream_interval = true,
    .takes_stray_bytes = true,
    .takes_whole_frames = true,
    .takes_goodbye = true,
    .default_ping = "PING",
    .default_pong = "PONG",
    .forwards_unparsed = true,
    .measure_heartbeat = MeasureHeartbeat,
    .check_goodbye = CheckFitsOneLine,
    .check_listener = CheckDelimiter,
    .check_name = CheckName,
};

}  // namespace idlegate::line

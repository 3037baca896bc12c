#include "server/events/event_format.h"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <array>
#include <charconv>
#include <ctime>
#include <random>

namespace idlegate {
namespace {

constexpr size_t kMaxHexDigits = 2 * sizeof(SessionId);

// Address::ToString() goes through sprintf, which costs as much as the rest of an event.
void WriteAddress(JsonWriter& json, const Address& address) {
  if (!address.is_v4()) {
    json.Text("address", address.ToString());
    return;
  }
  std::array<char, sizeof "255.255.255.255:65535"> text{};
  const IpBytes& ip = address.ip;
  const char* end = fmt::format_to(text.data(), FMT_COMPILE("{}.{}.{}.{}:{}"), ip[12], ip[13],
                                   ip[14], ip[15], address.port);
  json.Text("address", {text.data(), end});
}

}  // namespace

EventFormat::EventFormat(EventLoop& loop, std::string node) : loop_(loop) {
  SetOrigin(std::move(node), fmt::format("{:08x}", std::random_device()()));
  SyncClock();
}

void EventFormat::SetOrigin(std::string node, std::string boot) {
  own_ = std::make_shared<Origin>(Origin{std::move(node), std::move(boot)});
  session_id_ = own_->boot + '-' + std::string(kMaxHexDigits, '0');
  origin_.clear();
  JsonWriter(origin_).Text("node", own_->node).Text("boot", own_->boot);
}

std::string EventFormat::FormatSessionId(SessionId id) const {
  return std::string(SessionIdText(id));
}

std::string_view EventFormat::SessionIdText(SessionId id) const {
  char* digits = session_id_.data() + own_->boot.size() + 1;
  return {session_id_.data(), std::to_chars(digits, digits + kMaxHexDigits, id, 16).ptr};
}

std::optional<SessionId> EventFormat::ParseSessionId(std::string_view text) const {
  if (text.size() <= own_->boot.size()) return std::nullopt;
  SessionId id = 0;
  std::from_chars(text.begin() + own_->boot.size() + 1, text.end(), id, 16);
  if (id == 0 || FormatSessionId(id) != text) return std::nullopt;
  return id;
}

void EventFormat::SyncClock() {
  const TimePoint before = loop_.Now();
  const WallTime wall = std::chrono::system_clock::now();
  clock_.Observe(before, wall, loop_.Now());
}

std::string EventFormat::FormatTime(TimePoint time) const { return std::string(TimeText(time)); }

std::string_view EventFormat::TimeText(TimePoint time) const {
  const auto wall = clock_.ToWall(time).time_since_epoch();
  const auto second = std::chrono::floor<std::chrono::seconds>(wall);
  if (second.count() != cached_second_) {
    cached_second_ = second.count();
    std::tm utc{};
    gmtime_r(&cached_second_, &utc);
    std::array<char, 40> text{};
    cached_time_.assign(text.data(), std::strftime(text.data(), text.size(), "%FT%T.000Z", &utc));
  }
  auto milliseconds = std::chrono::floor<std::chrono::milliseconds>(wall - second).count();
  for (auto digit = cached_time_.rbegin() + 1; *digit != '.'; ++digit, milliseconds /= 10) {
    *digit = static_cast<char>('0' + milliseconds % 10);
  }
  return cached_time_;
}

void EventFormat::WriteSession(const SessionEvent& event, std::string& out) const {
  JsonWriter json(out);
  json.Text("session", SessionIdText(event.session)).Text("listener", event.listener->name);
  if (!event.listener->route.empty()) json.Text("route", event.listener->route);
  WriteAddress(json, event.address);
  if (const std::string_view name = event.identity.text(); !name.empty())
    json.Text("identity", name);
}

JsonWriter EventFormat::StartBody(EventType type, TimePoint time, std::string& out) const {
  return JsonWriter(out).Text("time", TimeText(time)).Members(origin_).Text("type", Name(type));
}

void EventFormat::WriteBody(EventType type, const SessionEvent& event, std::string_view session,
                            std::string& out) const {
  JsonWriter json = StartBody(type, event.time, out).Members(session);
  const auto milliseconds = std::chrono::floor<std::chrono::milliseconds>(event.duration).count();
  if (type == EventType::kReconnect) {
    json.Text("reason", Name(event.reason))
        .Text("from", event.move->from.ToString())
        .Text("to", event.move->to.ToString())
        .Number("held_ms", milliseconds)
        .Field("clean", event.move->clean);
  }
  if (type != EventType::kClose) return;
  json.Text("reason", Name(event.reason))
      .Number("duration_ms", milliseconds)
      .Number("bytes_in", event.bytes_in)
      .Number("bytes_out", event.bytes_out);
  if (!event.payload.empty()) json.Text("cause", event.payload);
}

std::string EventFormat::Gap(const Origin& origin, uint64_t from, uint64_t to) const {
  std::string json = "{";
  JsonWriter(json)
      .Text("time", TimeText(loop_.Now()))
      .Text("node", origin.node)
      .Text("boot", origin.boot)
      .Text("type", Name(EventType::kGap))
      .Number("from", from)
      .Number("to", to);
  return json += '}';
}

}  // namespace idlegate

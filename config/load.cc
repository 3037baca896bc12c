#include "config/load.h"

#include <fmt/core.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <tuple>

#include "config/addresses.h"
#include "config/conflicts.h"
#include "config/listener.h"
#include "config/text.h"
#include "config/values.h"

namespace idlegate::config {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxListeners = 1024;

std::string HostName() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::optional<size_t> AsWorkers(const Value& value) {
  if (Lower(Trim(value.Text())) == "auto") return std::nullopt;
  return AsCount<1, 256>(value);
}

std::string AsSecret(const Value& value) {
  std::string secret = AsText(value);
  // `token: off` would otherwise guard the API with the word "off".
  if (IsOff(secret)) throw BadValue{"cannot be off; leave the key out to have none"};
  if (Trim(secret).size() != secret.size()) throw BadValue{"starts or ends with a space"};
  return secret;
}

// By the Standard Webhooks convention, this prefix marks a key in base64.
std::string AsSigningKey(const Value& value) {
  constexpr std::string_view kPrefix = "whsec_";
  std::string secret = AsSecret(value);
  if (!secret.starts_with(kPrefix)) return secret;
  const std::string digits =
      secret.substr(0, secret.find_last_not_of('=') + 1).substr(kPrefix.size());
  if (!IsWord(digits, "+/") || digits.size() % 4 == 1) {
    throw BadValue{"what follows whsec_ is not base64"};
  }
  return secret;
}

void ReadLog(Section& section, LogConfig& log) {
  section.Read("level", log.level, [](const Value& value) {
    return Lower(value.Text()) == "warning" ? LogLevel::kWarn : AsEnum<LogLevel>(value);
  });
  section.Read("format", log.json,
               [](const Value& value) { return AsChoice(value, EnumWords("text", "json")) == 1; });
}

void ReadAdmin(Section& root, Config& config) {
  root.EnterIfOn("admin", "{listen: 127.0.0.1:7001}", [&](Section& section) {
    AdminConfig& admin = config.admin.emplace();
    section.Require("listen", admin.listen, AsListenAddress, "such as 127.0.0.1:7001");
    section.Read("token", admin.token, AsSecret);
    section.Read("send_token", admin.send_token, [&admin](const Value& value) {
      std::string secret = AsSecret(value);
      if (secret == admin.token) throw BadValue{"must differ from admin.token, which allows more"};
      return secret;
    });
  });
}

EventTypes AsEventTypes(const Value& value) {
  EventTypes types;
  if (value.node->kind == YamlNode::Kind::kScalar && Lower(Trim(value.Text())) == "all") {
    return types;
  }
  const std::vector<EventType> listed = AsListOf<AsEnum<EventType>>(value);
  for (size_t index = 0; index < kEnumNames<EventType>.size(); ++index) {
    const auto type = static_cast<EventType>(index);
    if (type != EventType::kGap && std::ranges::count(listed, type) == 0) types.Remove(type);
  }
  return types;
}

size_t AsLogSize(const Value& value) {
  const size_t size = AsSize(value);
  if (size < size_t{8} << 20) throw BadValue{"must be at least 8MiB"};
  return size;
}

std::string AsStateDirectory(const Value& value) {
  const std::string word = Lower(Trim(value.Text()));
  if (word == "true" || word == "on" || word == "yes" || word == "no") {
    throw BadValue{"takes a directory, such as /var/lib/idlegate, or off"};
  }
  return AsPath(value);
}

// Comes after the other sinks, which decide its default.
void ReadStdout(Section& section, EventsConfig& events) {
  if (events.redis || (events.webhook && events.webhook->types.Has(EventType::kMessage))) {
    events.stdout_types.Remove(EventType::kMessage);
  }
  if (const auto value = section.Find("stdout"); value && value->is_map()) {
    section.Enter("stdout", "",
                  [&](Section& s) { s.Read("types", events.stdout_types, AsEventTypes); });
  } else {
    section.Read("stdout", events.to_stdout, AsBool);
  }
}

void ReadEvents(Section& section, EventsConfig& events) {
  section.Read("max_size", events.max_size, AsLogSize);
  section.Read("history", events.history, [](const Value& value) {
    return value.IsOff() ? 0 : AsCount<0, 100'000'000>(value);
  });
  section.EnterIfOn("webhook", "{url: https://example.com/events}", [&](Section& s) {
    WebhookConfig& webhook = events.webhook.emplace();
    s.Require("url", webhook.url, AsHttpUrl, "where to post the events");
    s.Read("secret", webhook.secret, AsSigningKey);
    s.Read("types", webhook.types, AsEventTypes);
    ReadClientTls(s, webhook.url, webhook.tls);
  });
  section.EnterIfOn("redis", "{url: redis://127.0.0.1:6379}", [&](Section& s) {
    RedisConfig& redis = events.redis.emplace();
    s.Require("url", redis.url, AsRedisUrl, "such as redis://127.0.0.1:6379");
    s.Read("prefix", redis.prefix, AsText);
    s.Read("max_size", redis.max_size, AsSize);
    ReadClientTls(s, redis.url, redis.tls);
  });
  ReadStdout(section, events);
}

void ReadProcess(Section& section, Config& config) {
  section.Read("workers", config.workers, AsWorkers);
  if (section.Read("batch_delay", config.batch_delay, AsDelay) && config.batch_delay > 1s) {
    section.Report("batch_delay", "must be at most 1s, since it delays every answer");
  }
  section.Read("drain_delay", config.drain_delay, AsDelay);
  section.Read("drain", config.drain, AsDelay);
  section.Read("max_buffered", config.max_buffered, AsSize);
  if (!section.Read("node", config.node, AsText)) config.node = HostName();
  section.ReadUnlessOff("state", config.state, AsStateDirectory);
  if (section.ReadUnlessOff("handoff", config.handoff, AsPath) &&
      config.handoff.size() >= sizeof(sockaddr_un::sun_path)) {
    section.Report("handoff", "the full path of a Unix socket holds at most 107 bytes");
  }
  section.Read("handoff_drain", config.handoff_drain, AsDelay);
}

void ReadListeners(const Value& list, Config& config, const ListenerCheck& check) {
  const std::vector<Value> items = list.Items();
  if (list.node->kind != YamlNode::Kind::kList || items.empty()) {
    throw BadValue{"takes a list of at least one listener; start each with \"- listen: ...\""};
  }
  if (items.size() > kMaxListeners) throw BadValue{"holds more than 1024 listeners"};
  Conflicts conflicts(config);
  for (const Value& item : items) {
    item.Try([&](const Value& value) {
      const size_t faults_before = list.reading->faults.size();
      Section section(value, "{listen: 127.0.0.1:7000, protocol: raw, upstream: 127.0.0.1:9000}");
      auto listener = std::make_shared<const ListenerConfig>(ReadListener(section));
      if (check && list.reading->faults.size() == faults_before) {
        check(*listener, std::bind_front(&Section::Report, &section));
      }
      config.listeners.push_back(std::move(listener));
      conflicts.CheckLast(section);
    });
  }
}

// Whether a restart may lose messages is too weighty a choice for a default.
void RequireStateForMessages(Section& root, const Config& config) {
  const bool publishes = std::ranges::any_of(
      config.listeners, [](const auto& it) { return it->messages == Messages::kEvent; });
  if (!publishes || root.Has("state") || (!config.events.webhook && !config.events.redis)) return;
  root.Report("state",
              "missing; messages wait here for the webhook or Redis, so write a directory such as "
              "state: /var/lib/idlegate to keep them across a restart, or state: off to keep them "
              "in memory only");
}

void ReadRoot(Section& section, Config& config, const ListenerCheck& check) {
  ReadProcess(section, config);
  section.Enter("log", "{level: info}", [&](Section& s) { ReadLog(s, config.log); });
  ReadAdmin(section, config);
  section.Enter("events", "{stdout: true}", [&](Section& s) { ReadEvents(s, config.events); });
  if (const auto listeners = section.Find("listeners")) {
    listeners->Try([&](const Value& list) { ReadListeners(list, config, check); });
  } else {
    section.Report("listeners", "missing; the gateway needs at least one");
  }
  RequireStateForMessages(section, config);
  section.Finish("x-");  // Such keys are a place for anchors, as in a Compose file.
}

Config ReadDocument(std::string_view text, const std::string& file_name,
                    const std::function<void(Section&, Config&)>& read) {
  const Document document(text, file_name);
  std::error_code no_working_directory;
  Reading reading{.directory =
                      std::filesystem::absolute(file_name, no_working_directory).parent_path()};
  Config config;
  Value{&document.root(), "", {}, &reading}.Try([&](const Value& root) {
    Section section(root, "\"listeners:\" and a list below it");
    read(section, config);
  });
  if (reading.faults.empty()) return config;
  std::ranges::sort(reading.faults, {},
                    [](const ConfigFault& fault) { return std::tie(fault.position, fault.key); });
  throw ConfigError(file_name, std::move(reading.faults));
}

// Reads one byte past the limit, so that Document can tell a file that is too large.
std::string ReadFile(const std::string& path) {
  const auto close = [](FILE* file) { std::fclose(file); };
  const std::unique_ptr<FILE, decltype(close)> file(std::fopen(path.c_str(), "re"));
  std::string text(kMaxFileSize + 1, '\0');
  if (file) text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  if (!file || std::ferror(file.get()) != 0) {
    throw ConfigError(path, {{{}, "", fmt::format("cannot read it: {}", std::strerror(errno))}});
  }
  return text;
}

}  // namespace
}  // namespace idlegate::config

namespace idlegate {

Config ParseConfig(std::string_view text, const std::string& file_name,
                   const ListenerCheck& check) {
  return config::ReadDocument(text, file_name, [&](config::Section& root, Config& result) {
    config::ReadRoot(root, result, check);
  });
}

Config LoadConfig(const std::string& path, const ListenerCheck& check) {
  return ParseConfig(config::ReadFile(path), path, check);
}

std::optional<AdminConfig> LoadAdminConfig(const std::string& path) {
  return config::ReadDocument(config::ReadFile(path), path, config::ReadAdmin).admin;
}

}  // namespace idlegate

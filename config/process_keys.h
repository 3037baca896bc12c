// The top of the table of keys. key.h says how to read a row.
#pragma once

#include "config/config.h"
#include "config/listener_keys.h"

namespace idlegate::config {

void AdminMap(auto& key, Config& config) {
  OptionalMap(key, "admin", config.admin, "The admin API, metrics and status page.",
              MapOrOff("{listen: 127.0.0.1:7001}"), [&](AdminConfig& admin) {
                key("listen", admin.listen, kListenAddress, "host:port to bind.",
                    {.required = "such as 127.0.0.1:7001"});
                key("token", admin.token, kSecret, "The bearer token.");
                key("send_token", admin.send_token, kSecret,
                    "A bearer token that allows only the routes that send.");
                key.Apply(CheckAdmin, admin);
              });
}

void WebhookKeys(auto& key, WebhookConfig& webhook) {
  key("url", webhook.url, kHttpUrl, "Where to post.", {.required = "where to post the events"});
  key("secret", webhook.secret, kSigningKey, "The key that signs each batch.");
  key("types", webhook.types, kEventTypes, "The events to post.");
  ClientTlsMap(key, webhook.url, webhook.tls);
}

void RedisKeys(auto& key, RedisConfig& redis) {
  key("url", redis.url, kRedisUrl,
      "redis://[user:password@]host[:port][/database], or rediss:// for TLS.",
      {.required = "such as redis://127.0.0.1:6379"});
  key("prefix", redis.prefix, kText, "The start of every key.");
  key("max_size", redis.max_size, kByteSize, "The most that the stream holds.");
  ClientTlsMap(key, redis.url, redis.tls);
}

void EventKeys(auto& key, EventsConfig& events) {
  key.Map("stdout", "Write events to stdout.",
          {.shorthand = MapOptions::Or::kTrueOrFalse, .on = &events.to_stdout}, [&] {
            key("types", events.stdout_types, kEventTypes,
                "The events to write. By default all, less the messages where a webhook or Redis "
                "takes them.",
                {.default_varies = true});
          });
  key("max_size", events.max_size, kLogSize,
      "The most that the event log holds on disk. At least 8MiB.");
  key("history", events.history, OrOff(Count(0, 100'000'000), "0"), "Events kept for replay.");
  OptionalMap(key, "webhook", events.webhook, "Post events in batches.",
              MapOrOff("{url: https://example.com/events}"),
              [&](WebhookConfig& webhook) { WebhookKeys(key, webhook); });
  OptionalMap(key, "redis", events.redis, "Share events and presence through Redis or Valkey.",
              MapOrOff("{url: redis://127.0.0.1:6379}"),
              [&](RedisConfig& redis) { RedisKeys(key, redis); });
  key.Apply(SettleEvents, events);
}

void RootKeys(auto& key, Config& config) {
  key("workers", config.workers, kWorkerCount, "Event loops.");
  key("batch_delay", config.batch_delay, kDelay,
      "The longest a worker lets events gather while its traffic is only heartbeats.");
  key("drain_delay", config.drain_delay, kDelay,
      "At shutdown, how long readiness fails while accepting goes on.");
  key("drain", config.drain, kDelay, "At shutdown, the most time over which closes are spread.");
  key("max_buffered", config.max_buffered, kByteSize, "All sessions' waiting bytes.");
  key("node", config.node, kText, "This gateway's name in events. The default is the host name.");
  key("state", config.state, OrOff(kStateDirectory),
      "The directory of the event log. With off it is in memory. Required with messages: event "
      "and a webhook or Redis.");
  key("handoff", config.handoff, OrOff(kPath), "Path of the Unix socket for --takeover.");
  key.Apply(SettleProcess, config);
  key.Map("log", "The log, on stderr.", {.example = "{level: info}"}, [&] {
    key("level", config.log.level, Word("warning", LogLevel::kWarn), "The least that is logged.");
    key("format", config.log.json, Either("text", "json", "json"), "The form of each line.");
  });
  AdminMap(key, config);
  key.Map("events", "Where events go.", {.example = "{stdout: true}"},
          [&] { EventKeys(key, config.events); });
  key.Listeners("listeners", config, "The sockets on which clients connect.");
  key.Apply(RequireStateForMessages, config);
}

}  // namespace idlegate::config

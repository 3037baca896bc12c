// A file that sets nearly every key, over listeners of each protocol.
#pragma once

#include <string>

namespace idlegate {

inline const std::string kEverything = R"(
workers: 3
batch_delay: off
drain_delay: 2s
drain: 9s
max_buffered: 1.5 MiB
node: gw 1
log: {level: DEBUG, format: json}
admin: {listen: "[0:0::1]:7001", token: hunter2}
events:
  stdout: no
  history: 0
  max_size: 8MiB
  webhook: {url: "https://user:hunter2@example.com/a?key=hunter2", secret: hunter2, types: open}
  redis: {url: "redis://:hunter2@cache:6379/1", prefix: gw, max_size: 1MiB}
state: lib/gw
handoff: run/gw.sock
listeners:
  - name: trackers
    listen: 0.0.0.0:0
    protocol: line
    upstream: [One.example:1, "[::1]:2"]
    balance: hash
    dial: accept
    health: {interval: 3s, path: /up}
    reconnect: {within: 1m, rate: 50/s, buffer: 1MiB, replay: 2, swallow: 3}
    line: {delimiter: "#"}
    heartbeat: {ping: "*HQ,*", pong: "OK,*", match: pattern}
    timeouts: {heartbeat: 1s, idle: 2s, client_idle: 3s, lifetime: 4s, lifetime_jitter: 2.5%,
               handshake: 5s, connect: 6s, upstream: 7s, write: 8s, half_close: 9s, linger: 10s}
    tcp_keepalive: 20s
    goodbye: BYE {reason}
    identity: {from: first_frame, separator: ",", field: 2, duplicates: replace,
               offline_grace: 3s, namespace: gps/}
    auth: {url: "http://hunter2@127.0.0.1/admit", timeout: 1s}
    tls: {certificate: c.pem, key: /k.pem, client_ca: ca.pem, alpn: mqtt, crl: crl.pem,
          expired_crl: use, min_version: 1.0, ciphers: [AES128-SHA, "HIGH:!aNULL"]}
    upstream_tls: {ca: u.pem, server_name: inner, certificate: uc.pem, key: uk.pem, alpn: [a, b]}
    proxy_protocol: {accept_from: [10.0.0.0/8, "fd00::/8", 192.0.2.1], send: V2}
    limits: {connections: 5, per_address: 2, accept_rate: 600/m, max_message: 2kB,
             allow: 0.0.0.0/0, deny: []}
  - listen: localhost:7002
    protocol: length
    messages: event
    length: {offset: 2, size: 2, endian: little, adjust: -4}
    heartbeat: {interval: 1s, ping: {hex: "7878 05 00 ??"}, pong: {hex: "0x79 79 05 00 ??"}}
    timeouts: {heartbeat: 3s}
    identity: {from: first_frame, trust_client: true, offset: 4, size: 8, encoding: bcd,
               namespace: guest/}
    limits: {accept_rate: 7/m}
  - listen: 127.0.0.1:7003
    protocol: websocket
    upstream: a:1
    upstream_tls: true
    websocket: {origins: ["HTTPS://Example.com:443/", "http://a:8080"], health_path: /up,
                forwarded_from: 10.0.0.0/8}
    identity: {from: response_header, name: X-User}
  - {listen: 127.0.0.1:7004, protocol: mqtt, upstream: a:1, heartbeat: {upstream_interval: 5m},
     tls: {certificates: [{certificate: a.pem, key: a.key}, {certificate: "b,|.pem", key: b.key}],
           client_ca: ca.pem},
     identity: {from: certificate, must_match: username}}
  - {listen: 127.0.0.1:7005, protocol: raw, messages: echo}
)";

}  // namespace idlegate

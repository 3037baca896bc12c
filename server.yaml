# yaml-language-server: $schema=config/idlegate.schema.json
# Start the gateway and run `nc 127.0.0.1 7000`. Stay silent: you get a PING every 5 s, and are
# closed after 15 s. Type PONG to stay. Every key is in docs/configuration.md.

listeners:
  - name: demo
    listen: ${IDLEGATE_HOST:-127.0.0.1}:7000
    protocol: line
    messages: event  # Each line becomes an event. To relay instead: upstream: 127.0.0.1:9000
    heartbeat:
      interval: 5s  # Ping a client that has been silent this long.
    timeouts:
      heartbeat: 15s  # Close a client that sends nothing at all.
      idle: 10m  # Close a client that sends only heartbeats.
    goodbye: BYE {reason}

admin:  # The status page, the API and /metrics. Off loopback, the first two need a `token`.
  listen: ${IDLEGATE_HOST:-127.0.0.1}:7001

state: ${IDLEGATE_STATE:-off}  # A directory keeps undelivered events across a restart.
handoff: ${IDLEGATE_HANDOFF:-off}  # A socket path lets a new process take over the connections.

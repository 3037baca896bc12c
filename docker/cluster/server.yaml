# Both gateways use this file. Each takes its `node` from its host name.
listeners:
  - name: devices
    listen: ${IDLEGATE_HOST:-127.0.0.1}:7000
    protocol: line
    upstream: backend:9000
    heartbeat: {interval: 20s}
    timeouts: {heartbeat: 1m, handshake: 1m}
    identity:
      from: first_frame
      prefix: "HELLO "
      trust_client: true  # Anyone may claim any name. A real fleet wants `auth` or certificates.
      duplicates: replace

state: ${IDLEGATE_STATE:-off}

events:
  redis:
    url: redis://redis:6379

admin:
  listen: ${IDLEGATE_HOST:-127.0.0.1}:7001
  token: ${IDLEGATE_ADMIN_TOKEN}

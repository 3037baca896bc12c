about: Socket.IO and Engine.IO, versions 3 and 4
always:
  protocol: websocket
  # A client polls first, and must reach the same backend each time.
  balance: hash
  websocket: {http: relay, http_paths: '/(socket|engine)\.io/'}
  heartbeat:
    interval: off
    rules:
      - {from: upstream, ping: "2", pong: "3"}
      - {from: client, ping: "2", pong: "3"}  # Version 3.
    negotiated:
      regex: '^(?:\d+:)?0\{(?=.*?"pingInterval":\s*(\d+)\D)(?=.*?"pingTimeout":\s*(\d+)\D)'
      unit: 1ms
  timeouts: {heartbeat: 5m}
watching:
  heartbeat: {forward: true}
answering:
  # A server of version 3 misses no ping.
  heartbeat: {upstream_interval: 1ms}
serving: the gateway is not an Engine.IO server
reconnecting: the backend holds the session, its namespaces and its rooms

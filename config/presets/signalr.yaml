about: ASP.NET Core SignalR over WebSocket, with JSON or MessagePack
always:
  protocol: websocket
  # The upgrade must reach the backend that answered the negotiating POST.
  balance: hash
  websocket: {http: relay, http_paths: '/negotiate$'}
  heartbeat:
    interval: off
    rules:
      - {match: json, ping: '(?:\{"type":6\}\x1e)+'}
      - {ping: {hex: "02 91 06"}}
  # A client beats every 15 s, or once a minute in a browser's background tab.
  timeouts: {heartbeat: 2m}
watching:
  heartbeat: {forward: true}
answering:
  # The backend closes a client that it has not heard for 30 s.
  heartbeat: {upstream_interval: 10s}
serving: the gateway is not a SignalR hub
reconnecting: the backend holds the connection's id and its groups

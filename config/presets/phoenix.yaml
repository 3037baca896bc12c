about: Phoenix channels and LiveView
always:
  protocol: websocket
  heartbeat:
    interval: off
    rules:
      - match: json
        from: client
        ping: '\[(null|"[^"\\]*"),("[^"\\]*"|\d+),"phoenix","heartbeat",\{\}\]'
        pong: '[$1,$2,"phoenix","phx_reply",{"status":"ok","response":{}}]'
      - {match: json, from: upstream, pong: '\[(?:null|"[^"\\]*"),(?:"[^"\\]*"|\d+),"phoenix","phx_reply",.*\]'}
      # Version 1 of the serializer, which has the members in any order.
      - match: json
        from: client
        ping: '\{(?=.*"ref":("[^"\\]*"|\d+))(?=.*"topic":"phoenix")(?=.*"event":"heartbeat")(?:"\w+":(?:"[^"\\]*"|\d+|null|\{\}),?)+\}'
        pong: '{"ref":$1,"topic":"phoenix","event":"phx_reply","payload":{"status":"ok","response":{}}}'
      - match: json
        from: upstream
        pong: '\{(?=.*"topic":"phoenix")(?:"(?:ref|join_ref|topic)":(?:"[^"\\]*"|\d+|null),?|"event":"phx_reply",?|"payload":\{(?:"status":"ok",?|"response":\{\},?)+\},?)+\}'
  # A client beats every 30 s, or once a minute in a browser's background tab.
  timeouts: {heartbeat: 2m}
watching:
  heartbeat: {forward: true}
answering:
  # The backend closes a client that it has not heard for a minute.
  heartbeat: {upstream_interval: 25s}
reconnecting: the backend holds the channels that a client has joined

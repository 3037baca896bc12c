about: OCPP-J 1.6 and 2.x chargers
always:
  protocol: websocket
  heartbeat:
    # Some chargers never answer a ping frame.
    interval: off
    rules:
      - match: json
        from: client
        ping: '\[2,("(?:[^"\\]|\\.)*"),"Heartbeat",(?:\{(?:"customData":\{[^{}]*\})?\}|null)\]'
        pong: '[3,$1,{"currentTime":"{now}"}]'
      - match: json
        from: upstream
        pong: '\[3,"(?:[^"\\]|\\.)*",\{(?=.*"currentTime")(?:"currentTime":"[^"]*",?|"customData":\{[^{}]*\},?)+\}\]'
    # The interval in the answer to a BootNotification, until the backend may have changed it.
    negotiated:
      regex: '^\s*\[\s*(?:3\s*,(?=.*"currentTime")(?=.*"interval"\s*:\s*(\d+)\D)|2\s*,.*(?i:HeartbeatInterval|"SetVariables"))'
      unit: 2.5s
  # A charger that reconnects does not boot, and need beat only once a day.
  timeouts: {heartbeat: 25h}
  tcp_keepalive: 1m
watching:
  heartbeat: {forward: true}
answering:
  heartbeat: {upstream_interval: 5m}
naming:
  identity: {from: path}

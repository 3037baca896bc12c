about: GraphQL subscriptions over the graphql-transport-ws protocol
always:
  protocol: websocket
  # Neither peer beats by default, so the gateway also sends ping frames.
  heartbeat:
    rules:
      - {match: json, ping: '\{"type":"ping"(,"payload":.*)?\}', pong: '{"type":"pong"$1}'}
      - {match: json, ping: '\{("payload":.*,)"type":"ping"\}', pong: '{$1"type":"pong"}'}
      # The older subscriptions-transport-ws.
      - {match: json, from: upstream, ping: '\{"type":"ka"\}'}
watching:
  heartbeat: {forward: true}
reconnecting: the backend holds the subscriptions

about: IRC clients
always:
  protocol: line
  heartbeat:
    rules:
      - {match: regex, from: client, ping: '(?i)(?:@\S+ +)?PING +(?::(.*)|(\S+).*)', pong: ":idlegate PONG idlegate :$1$2"}
      - {match: regex, from: upstream, ping: '(?:@\S+ +)?(?::\S+ +)?PING +(.*)', pong: PONG $1}
      - {match: regex, pong: '(?i)(?:@\S+ +)?(?::\S+ +)?PONG(?: .*)?'}
  # Servers ping a silent client after 90 s to 5 minutes.
  timeouts: {heartbeat: 10m, handshake: 1m}
watching:
  dial: accept
  heartbeat: {forward: true}
answering:
  dial: accept
naming:
  identity:
    from: first_frame
    regex: '(?i)^(?:@\S+ +)?NICK +:?([^\s:]\S*)'
    skip: '(?i)^(?:@\S+ +)?(?:CAP|PASS|USER|AUTHENTICATE|WEBIRC|PROTOCTL|PING|PONG)\b|^$'
reconnecting: the server holds the channels that a client has joined

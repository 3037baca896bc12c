about: TK103 GPS trackers
always:
  protocol: line
  line: {start: "(", delimiter: ")"}
  stray_bytes: pass
  batch_data: true
  heartbeat:
    rules:
      - {match: regex, from: client, ping: '\((.{12})BP00.*', pong: "($1AP01HSO"}
  timeouts: {heartbeat: 15m, handshake: 1m}
watching:
  heartbeat: {forward: true}
naming:
  identity: {from: first_frame, regex: '^\((\d{12})[A-Z]{2}\d\d'}

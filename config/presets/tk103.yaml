about: TK103 GPS trackers
always:
  protocol: line
  line: {start: "(", delimiter: ")"}
  stray_bytes: pass
  whole_frames: true
  batch_data: true
  heartbeat:
    rules:
      # With [^(], a heartbeat that was cut short cannot take the next frame with it.
      - {match: regex, from: client, ping: '\((\w{12})BP00[^(]*', pong: "($1AP01HSO"}
  timeouts: {heartbeat: 20m, handshake: 2m}
watching:
  heartbeat: {forward: true}
answering:
  heartbeat: {upstream_interval: 2m}
serving:
  heartbeat:
    rules:
      - {match: regex, from: client, ping: '\((\w{12})BP00[^(]*', pong: "($1AP01HSO"}
      # The login and the alarms, which a device repeats until they are answered.
      - {match: regex, data: true, ping: '\((\w{12})BP05.*', pong: "($1AP05"}
      - {match: regex, data: true, ping: '\((\w{12})BO01(\d).*', pong: "($1AS01$2"}
naming:
  identity: {from: first_frame, regex: '^\((?:(\d{12})[A-Z]{2}\w\w|(\d{6,20}),[A-Z]{2}\w\w,)'}

about: Queclink GPS trackers (needs timeouts.heartbeat)
always:
  protocol: line
  # The reports of the binary mode start with none of these, so they pass as stray bytes.
  line: {start: ["+RESP:", "+BUFF:", "+ACK:", "+NACK:", "+SACK:", "AT+"], delimiter: "$"}
  stray_bytes: pass
  whole_frames: true
  batch_data: true
  heartbeat:
    rules:
      # With [^+], a heartbeat that was cut short cannot take the next frame with it.
      - match: regex
        from: client
        ping: '\+ACK:GTHBD,(\w*),[^+]*,([0-9A-Fa-f]{4})'
        pong: "+SACK:GTHBD,$1,$2"
  timeouts: {handshake: 2m}
watching:
  heartbeat: {forward: true}
answering:
  heartbeat: {upstream_interval: 2m}
naming:
  identity: {from: first_frame, regex: '^\+(?:RESP|BUFF|ACK):GT\w{3},\w*,(\d{15}|[0-9A-F]{14}),'}

about: Serial modems that pass their port's bytes as they are (needs heartbeat.ping)
always:
  protocol: dtu
  whole_frames: true
  batch_data: true
  timeouts: {heartbeat: 15m, handshake: 2m}
naming:
  identity: {from: first_frame}
reconnecting:
  reconnect: {replay: 1}

about: Teltonika GPS trackers
always:
  protocol: teltonika
  whole_frames: true
  batch_data: true
  timeouts: {heartbeat: 75m, handshake: 2m}
watching:
  heartbeat: {forward: true}
answering:
  heartbeat: {upstream_interval: 2m}
naming:
  identity: {from: first_frame}
reconnecting:
  reconnect: {replay: 1, swallow: 1}

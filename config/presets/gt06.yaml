about: Concox GT06 GPS trackers and their copies
always:
  protocol: gt06
  whole_frames: true
  batch_data: true
  timeouts: {heartbeat: 20m, handshake: 2m}
watching:
  heartbeat: {forward: true}
answering:
  heartbeat: {upstream_interval: 2m}
naming:
  identity: {from: first_frame}
reconnecting:
  reconnect: {replay: 1, swallow: 1}

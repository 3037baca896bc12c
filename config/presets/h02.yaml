about: H02 GPS trackers, with text and binary positions
always:
  protocol: h02
  whole_frames: true
  batch_data: true
  timeouts: {heartbeat: 30m, handshake: 2m}
watching:
  heartbeat: {forward: true}
answering:
  heartbeat: {upstream_interval: 2m}
naming:
  identity: {from: first_frame}

about: MQTT 3.1, 3.1.1 and 5
always:
  protocol: mqtt
answering:
  heartbeat: {upstream_interval: 5m}
naming:
  identity: {from: client_id}

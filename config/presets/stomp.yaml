about: STOMP 1.0 to 1.2, over TCP or WebSocket
always:
  protocol: stomp
naming:
  identity: {from: first_frame}

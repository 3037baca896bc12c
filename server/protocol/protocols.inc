// Every protocol. Each has a folder and a namespace of this name.
IDLEGATE_PROTOCOL(raw)
IDLEGATE_PROTOCOL(line)
IDLEGATE_PROTOCOL(length)
IDLEGATE_PROTOCOL(websocket)
IDLEGATE_PROTOCOL(mqtt_ws)
IDLEGATE_PROTOCOL(stomp)
IDLEGATE_PROTOCOL(nats)
IDLEGATE_PROTOCOL(mqtt)

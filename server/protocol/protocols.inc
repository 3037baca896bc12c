// Every protocol. Its name is also that of its folder and its namespace.
IDLEGATE_PROTOCOL(raw)
IDLEGATE_PROTOCOL(line)
IDLEGATE_PROTOCOL(length)
IDLEGATE_PROTOCOL(websocket)
IDLEGATE_PROTOCOL(mqtt)

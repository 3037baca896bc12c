# Modbus TCP. A master's polls are its sign of life, so there is no ping to configure.
listeners:
  - name: modbus
    listen: 127.0.0.1:5020
    protocol: length
    # Transaction id (2 bytes), protocol id (2), then the number of bytes that follow (2).
    length: {offset: 4, size: 2}
    upstream: 127.0.0.1:502
    timeouts: {heartbeat: 1m}

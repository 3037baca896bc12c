about: NATS clients
always:
  protocol: nats
  # Servers and clients ping every 2 minutes.
  timeouts: {heartbeat: 5m}
naming:
  identity:
    from: first_frame
    regex: '^(?i:CONNECT)\s(?:.*?[{,]\s*"name"\s*:\s*"([^"\\]+)"|.*?[{,]\s*"user"\s*:\s*"([^"\\]+)")'

# A server behind Netty's LengthFieldBasedFrameDecoder(max, 2, 4, 0, 0). Its lengthFieldOffset,
# lengthFieldLength and lengthAdjustment are `offset`, `size` and `adjust` here.
listeners:
  - name: rpc
    listen: 127.0.0.1:7100
    protocol: length
    length: {offset: 2, size: 4, adjust: 0}
    upstream: 127.0.0.1:9100
    heartbeat:
      interval: 10s
      # Magic, length, type, and a sequence number that the answer repeats.
      ping: {hex: "CA FE  00 00 00 03  01  ?? ??"}
      pong: {hex: "CA FE  00 00 00 03  02  ?? ??"}
    timeouts: {heartbeat: 30s}

# A protocol that mixes framings: some GT06 models send frames with a length of one byte and of two.
# On `raw` every byte is a sign of life, so dead trackers are still found on time.
listeners:
  - name: gt06
    listen: 127.0.0.1:5023
    protocol: raw
    upstream: 127.0.0.1:9023
    dial: first_byte
    timeouts: {heartbeat: 10m}
    identity: {from: first_frame, offset: 4, size: 8, encoding: bcd, trust_client: true}

# GT06 GPS trackers: 78 78, length, type, content, serial number, checksum, 0D 0A.
# For models that also send long frames, which start with 79 79, see gt06-mixed.yaml.
listeners:
  - name: gt06
    listen: 127.0.0.1:5023
    protocol: length
    # The length leaves out the two bytes at the end.
    length: {offset: 2, size: 1, adjust: 2}
    upstream: 127.0.0.1:9023
    heartbeat:
      match: prefix
      ping: {hex: "78 78 ?? 13"}
      # The answer needs a checksum, which only the server can make.
      forward: true
    timeouts: {heartbeat: 10m}
    # The login frame has the IMEI.
    identity: {from: first_frame, offset: 4, size: 8, encoding: bcd, trust_client: true}

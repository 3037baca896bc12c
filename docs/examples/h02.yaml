# H02 GPS trackers in text mode, which send such messages as *HQ,865205030330012,HTBT,96#
listeners:
  - name: h02
    listen: 127.0.0.1:5013
    protocol: line
    line: {delimiter: "#"}
    upstream: 127.0.0.1:9013
    heartbeat:
      match: pattern
      ping: "*HQ,*,HTBT*"
      # The heartbeat carries the battery level, and the server's commands are its own affair.
      forward: true
    timeouts: {heartbeat: 10m}
    identity: {from: first_frame, separator: ",", field: 2, trust_client: true}

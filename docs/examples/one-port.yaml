# A Socket.IO chat, OCPP chargers and MQTT meters on one TLS port. The first matching route wins.
listeners:
  - listen: 0.0.0.0:443
    tls:
      certificates:
        - {certificate: chat.pem, key: chat.key}
        - {certificate: ev.pem, key: ev.key}
    routes:
      - name: chat
        host: chat.example.com
        preset: socket.io
        upstream: [app-1:3000, app-2:3000]
        # Without this only /socket.io/ is relayed, and not the chat's own pages.
        websocket: {http: relay}
      - name: chargers
        path: /ocpp/
        preset: ocpp
        upstream: csms:9000
        reconnect: true
      - name: meters
        alpn: mqtt
        protocol: mqtt
        upstream: broker:1883

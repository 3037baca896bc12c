// MQTT.js, over WebSocket, or with `tls` straight over TLS with the ALPN name `mqtt`.
"use strict";

const {once} = require("node:events");
const fs = require("node:fs");
const mqtt = require("mqtt");
const {LOOPBACK} = require("../common.js");

exports.connect = async ({port, name, tls, settings}, report) => {
  const ALPNProtocols = ["mqtt"];
  const secure = tls && {servername: tls.host, ca: fs.readFileSync(tls.ca), ALPNProtocols};
  const url = `${tls ? "mqtts" : "ws"}://${LOOPBACK}:${port}`;
  const client = mqtt.connect(url, {clientId: name, ...secure, ...settings});
  client.on("error", (error) => report("trouble", error));
  client.on("close", () => report("trouble", "closed"));
  client.on("packetreceive", ({cmd}) => cmd === "pingresp" && report("answered"));
  await once(client, "connect");
  await client.subscribeAsync(name);
  return {
    // In Latin-1 a text can hold any bytes, such as those of a PINGREQ.
    async echo(text) {
      client.publish(name, Buffer.from(text, "latin1"));
      const [, payload] = await once(client, "message");
      return payload.toString("latin1");
    },
  };
};

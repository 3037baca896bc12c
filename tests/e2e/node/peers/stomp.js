// STOMP.js as RabbitMQ's guest, over WebSocket or, with `tcp`, over a plain socket.
"use strict";

const net = require("node:net");
const {Client, Versions} = require("@stomp/stompjs");
const WebSocket = require("ws");
const {LOOPBACK} = require("../common.js");

// As much of a WebSocket as the library uses.
function tcpSocket(port) {
  const socket = net.connect(port, LOOPBACK);
  const wrapper = {
    readyState: WebSocket.CONNECTING,
    send: (data) => socket.write(typeof data === "string" ? data : Buffer.from(data)),
    close: () => socket.destroy(),
  };
  socket.on("connect", () => {
    wrapper.readyState = WebSocket.OPEN;
    wrapper.onopen();
  });
  socket.on("data", (bytes) => wrapper.onmessage({data: Uint8Array.from(bytes).buffer}));
  socket.on("error", (error) => wrapper.onerror(error));
  socket.on("close", () => {
    wrapper.readyState = WebSocket.CLOSED;
    wrapper.onclose({});
  });
  return wrapper;
}

exports.connect = async ({port, name, tcp, settings}, report) => {
  const url = `ws://${LOOPBACK}:${port}/ws`;
  const client = new Client({
    webSocketFactory: () =>
      tcp ? tcpSocket(port) : new WebSocket(url, Versions.default.protocolVersions()),
    connectHeaders: {login: "guest", passcode: "guest"},
    onStompError: ({headers}) => report("trouble", headers.message),
    onHeartbeatLost: () => report("trouble", "the server's heartbeats stopped"),
    ...settings,
  });
  await new Promise((resolve, reject) => {
    client.onConnect = resolve;
    client.onWebSocketClose = () => {
      report("trouble", "closed");
      reject(new Error("closed before CONNECTED"));
    };
    client.activate();
  });
  const destination = `/topic/${name}`;
  let deliver;
  await new Promise((resolve) => {
    client.watchForReceipt("subscribed", resolve);
    client.subscribe(destination, ({body}) => deliver(body), {receipt: "subscribed"});
  });
  return {
    echo: (body) =>
      new Promise((resolve) => {
        deliver = resolve;
        client.publish({destination, body});
      }),
  };
};

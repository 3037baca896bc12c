// A small NATS client. It answers the server's pings, and with `pingInterval` sends its own.
"use strict";

const {EventEmitter, once} = require("node:events");
const net = require("node:net");
const {LOOPBACK, pingEvery} = require("../common.js");

// Emits each operation under its name, a MSG with its payload.
function readOperations(socket) {
  const operations = new EventEmitter();
  let unread = "";
  socket.setEncoding("latin1").on("data", (text) => {
    unread += text;
    for (let end; (end = unread.indexOf("\r\n")) >= 0; ) {
      const words = unread.slice(0, end).split(" ");
      const start = end + 2;
      if (words[0] === "MSG") end = start + Number(words[words.length - 1]);
      if (unread.length < end + 2) return;
      operations.emit(words[0], unread.slice(start, end));
      unread = unread.slice(end + 2);
    }
  });
  return operations;
}

exports.connect = async ({port, name, settings}, report) => {
  const socket = net.connect(port, LOOPBACK);
  const send = (text) => socket.write(`${text}\r\n`, "latin1");
  const server = readOperations(socket);
  socket.on("error", (error) => report("trouble", error));
  socket.on("close", () => report("trouble", "closed"));
  server.on("-ERR", () => report("trouble", "-ERR"));
  server.on("PING", () => send("PONG"));
  await once(server, "INFO");
  send(`CONNECT ${JSON.stringify({verbose: false, name})}\r\nSUB ${name} 1\r\nPING`);
  await once(server, "PONG");
  if (settings.pingInterval) {
    const pings = pingEvery(settings.pingInterval, () => send("PING"), report);
    server.on("PONG", () => report("answered", pings.answered()));
    socket.on("close", pings.stop);
  }
  return {
    async echo(text) {
      send(`PUB ${name} ${text.length}\r\n${text}`);
      return (await once(server, "MSG"))[0];
    },
  };
};

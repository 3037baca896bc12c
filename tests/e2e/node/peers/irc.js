// A small IRC client. It answers the server's pings, and with `pingInterval` sends its own.
"use strict";

const {EventEmitter, once} = require("node:events");
const net = require("node:net");
const readline = require("node:readline");
const {LOOPBACK, pingEvery} = require("../common.js");

const WELCOME = "001";

// Emits each message under its command, with its last parameter.
function readMessages(socket) {
  const messages = new EventEmitter();
  const lines = readline.createInterface({input: socket, crlfDelay: Infinity});
  lines.on("error", () => {});  // The socket's own listener reports it.
  lines.on("line", (line) => {
    const [, command, rest] = line.match(/^(?::\S+ )?(\S+)(.*)/);
    const colon = rest.indexOf(" :");
    messages.emit(command, colon < 0 ? rest.split(" ").pop() : rest.slice(colon + 2));
  });
  return messages;
}

exports.connect = async ({port, name, settings}, report) => {
  const socket = net.connect(port, LOOPBACK);
  const send = (line) => socket.write(`${line}\r\n`);
  const server = readMessages(socket);
  socket.on("error", (error) => report("trouble", error));
  socket.on("close", () => report("trouble", "closed"));
  server.on("ERROR", (text) => report("trouble", text));
  server.on("PING", (token) => send(`PONG :${token}`));
  send(`USER someone 0 * :Some One\r\nNICK ${name}`);
  await once(server, WELCOME);
  if (settings.pingInterval) {
    const pings = pingEvery(settings.pingInterval, (count) => send(`PING :t${count}`), report);
    server.on("PONG", (token) => {
      report(token === `t${pings.answered()}` ? "answered" : "trouble", `PONG ${token}`);
    });
    socket.on("close", pings.stop);
  }
  return {
    async echo(text) {
      send(`PRIVMSG ${name} :${text}`);
      return (await once(server, "PRIVMSG"))[0];
    },
  };
};

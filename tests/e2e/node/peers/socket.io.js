// Socket.IO's own server and client. The servers of one process are the backends of one chat.
"use strict";

const {once} = require("node:events");
const fs = require("node:fs");
const http = require("node:http");
const path = require("node:path");
const {endpoint, listen} = require("../common.js");

const backends = [];

function servePage(request, response) {
  if (request.url !== "/") return response.writeHead(404).end();
  response.setHeader("Content-Type", "text/html; charset=utf-8");
  return response.end(fs.readFileSync(path.join(__dirname, "chat.html")));
}

exports.serve = ({settings}, report) => {
  const {Server} = require("socket.io");
  const server = http.createServer(servePage);
  const io = new Server(server, settings);
  backends.push(io);
  io.on("connection", (socket) => {
    report("joined", socket.handshake.query.user);
    socket.conn.on("heartbeat", () => report("beat"));
    socket.on("disconnect", (reason) => report("trouble", reason));
    socket.on("echo", (text, reply) => reply(text));
    socket.on("say", (text) => {
      for (const each of backends) each.emit("said", `${socket.handshake.query.user}: ${text}`);
    });
  });
  return listen(server);
};

exports.connect = async (options, report) => {
  const {io} = require("socket.io-client");
  const {origin, agent} = endpoint("http", options);
  const query = {user: options.name};
  const socket = io(origin, {forceNew: true, agent, query, ...options.settings});
  socket.on("disconnect", (reason) => report("trouble", reason));
  socket.on("said", (text) => report("said", text));
  await new Promise((resolve, reject) => socket.on("connect", resolve).on("connect_error", reject));
  const {engine} = socket.io;
  if (engine.transport.name === "polling") await once(engine, "upgrade");
  return {
    echo: (text) => socket.emitWithAck("echo", text),
    say: (text) => void socket.emit("say", text),
  };
};

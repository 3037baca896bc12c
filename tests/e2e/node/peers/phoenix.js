// Phoenix's own client, and a stand-in for its server that replies to each message with its body.
"use strict";

const http = require("node:http");
const {Socket} = require("phoenix");
const WebSocket = require("ws");
const {closeWhenSilent, endpoint, listen} = require("../common.js");

exports.serve = ({settings: {timeout = 60000}}, report) => {
  const server = http.createServer();
  new WebSocket.Server({server, path: "/socket/websocket"}).on("connection", (socket) => {
    closeWhenSilent(socket, timeout);
    socket.on("close", (code) => report("trouble", `closed with ${code}`));
    socket.on("message", (text) => {
      const [join, ref, topic, event, response] = JSON.parse(text);
      if (topic === "phoenix" && event === "heartbeat") report("beat");
      socket.send(JSON.stringify([join, ref, topic, "phx_reply", {status: "ok", response}]));
    });
  });
  return listen(server);
};

function replyTo(push) {
  return new Promise((resolve, reject) => {
    push.receive("ok", resolve).receive("error", reject);
    push.receive("timeout", () => reject(new Error("no reply")));
  });
}

exports.connect = async (options, report) => {
  const url = `${endpoint("ws", options).origin}/socket`;
  const socket = new Socket(url, {transport: WebSocket, ...options.settings});
  socket.onClose(({code}) => report("trouble", `closed with ${code}`));
  socket.onMessage(({topic}) => topic === "phoenix" && report("answered"));
  socket.connect();
  const room = socket.channel("room:lobby");
  await replyTo(room.join());
  // On any topic but "phoenix", an event of this name is data.
  return {echo: async (text) => (await replyTo(room.push("heartbeat", {text}))).text};
};

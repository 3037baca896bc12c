// SignalR's own client, and a stand-in for a hub that has one method and ASP.NET Core's timers.
"use strict";

const {randomUUID} = require("node:crypto");
const http = require("node:http");
const {closeWhenSilent, endpoint, listen} = require("../common.js");

const END = "\x1e";
const [INVOCATION, COMPLETION, PING] = [1, 3, 6];

exports.serve = ({settings: {keepAlive = 15000, clientTimeout = 30000}}, report) => {
  const WebSocket = require("ws");
  const tokens = new Set();
  const server = http.createServer((request, response) => {
    if (request.method !== "POST" || !request.url.startsWith("/hub/negotiate?")) {
      return response.writeHead(404).end();
    }
    const connectionToken = randomUUID();
    tokens.add(`/hub?id=${connectionToken}`);
    response.setHeader("Content-Type", "application/json");
    return response.end(JSON.stringify({
      negotiateVersion: 1,
      connectionId: randomUUID(),
      connectionToken,
      availableTransports: [{transport: "WebSockets", transferFormats: ["Text", "Binary"]}],
    }));
  });
  const verifyClient = ({req}) => tokens.delete(req.url);
  new WebSocket.Server({server, verifyClient}).on("connection", (socket) => {
    const send = (record) => socket.send(JSON.stringify(record) + END);
    const timer = setInterval(() => send({type: PING}), keepAlive);
    closeWhenSilent(socket, clientTimeout);
    socket.on("close", (code) => {
      clearInterval(timer);
      report("trouble", `closed with ${code}`);
    });
    socket.on("message", (text) => {
      for (const record of String(text).split(END).slice(0, -1).map((each) => JSON.parse(each))) {
        const {type, invocationId} = record;
        if (record.protocol) send({});
        if (type === PING) report("beat");
        if (type !== INVOCATION) continue;
        send({type: COMPLETION, invocationId, result: record.arguments[0]});
      }
    });
  });
  return listen(server);
};

exports.connect = async (options, report) => {
  const {HubConnectionBuilder, LogLevel} = require("@microsoft/signalr");
  const hub = new HubConnectionBuilder()
    .withUrl(`${endpoint("http", options).origin}/hub`)
    .configureLogging(LogLevel.Error)
    .build();
  Object.assign(hub, options.settings);
  hub.onclose((error) => report("trouble", error));
  await hub.start();
  return {echo: (text) => hub.invoke("Echo", text)};
};

// graphql-ws's own server and client.
"use strict";

const http = require("node:http");
const WebSocket = require("ws");
const {endpoint, listen} = require("../common.js");

exports.serve = ({settings}, report) => {
  const {buildSchema} = require("graphql");
  const {useServer} = require("graphql-ws/lib/use/ws");
  const server = http.createServer();
  const sockets = new WebSocket.Server({server, path: "/graphql"});
  const schema = buildSchema("type Query { echo(text: String): String }");
  useServer({schema, roots: {query: {echo: ({text}) => text}}}, sockets, settings.keepAlive);
  sockets.on("connection", (socket) => {
    socket.on("pong", () => report("pong"));
    socket.on("message", (text) => JSON.parse(text).type === "ping" && report("beat"));
    socket.on("close", (code) => report("trouble", `closed with ${code}`));
  });
  return listen(server);
};

exports.connect = async (options, report) => {
  const {createClient} = require("graphql-ws");
  const url = `${endpoint("ws", options).origin}/graphql`;
  // A lazy client would hang up after each query.
  const client = createClient({url, webSocketImpl: WebSocket, lazy: false, ...options.settings});
  client.on("pong", (received) => received && report("answered"));
  client.on("closed", ({code}) => report("trouble", `closed with ${code}`));
  await new Promise((resolve, reject) => {
    client.on("connected", resolve);
    client.on("error", reject);
  });
  const query = "query ($text: String) { echo(text: $text) }";
  return {
    echo: (text) =>
      new Promise((resolve, error) => {
        const next = ({data}) => resolve(data.echo);
        client.subscribe({query, variables: {text}}, {next, error, complete() {}});
      }),
  };
};

// What the modules of peers/ share.
//
// A client takes {port, name, settings}, where `settings` go to its library. It has echo(text),
// which returns what came back from the server, and reports `trouble` when it loses its connection
// or misses an answer. A server takes {settings} and has `port`. It reports `beat` for each
// heartbeat that reaches it, and `trouble` when it loses a client.
"use strict";

const {once} = require("node:events");
const fs = require("node:fs");

const LOOPBACK = "127.0.0.1";

async function listen(server, port = 0) {
  await once(server.listen(port, LOOPBACK), "listening");
  return {port: server.address().port};
}

// The origin to connect to, and the agent to do it with. With `tls`, which is {host, ca, source},
// the agent finds that host on loopback and trusts that authority.
function endpoint(scheme, {port, tls}) {
  if (!tls) return {origin: `${scheme}://${LOOPBACK}:${port}`};
  const agent = new (require("node:https").Agent)({
    ca: fs.readFileSync(tls.ca),
    localAddress: tls.source,
    lookup: (host, options, found) =>
      options.all ? found(null, [{address: LOOPBACK, family: 4}]) : found(null, LOOPBACK, 4),
  });
  return {origin: `${scheme}s://${tls.host}:${port}`, agent};
}

// Closes a stand-in server's WebSocket once no message has come for this long.
function closeWhenSilent(socket, milliseconds) {
  const timer = setTimeout(() => socket.close(1000, "silent"), milliseconds);
  socket.on("message", () => timer.refresh());
  socket.on("close", () => clearTimeout(timer));
}

// Sends ping(count) at each interval, and reports one that answered() does not follow in time.
function pingEvery(milliseconds, ping, report) {
  let sent = 0;
  let answers = 0;
  const timer = setInterval(() => {
    if (answers < sent - 1) report("trouble", "two pings are unanswered");
    ping(++sent);
  }, milliseconds);
  return {answered: () => ++answers, stop: () => clearInterval(timer)};
}

module.exports = {LOOPBACK, closeWhenSilent, endpoint, listen, pingEvery};

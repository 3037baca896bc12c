// Runs the clients and servers of one module of peers/, as harness/node.py asks: node host.js NAME
//
// Each line of standard input is a call, {id, method, peer, argument}, and is answered by a line
// {id, result} or {id, error}. The methods `serve` and `connect` are the module's. They take
// (options, report) and make a peer, whose own functions are the other methods. A peer's
// report(event, detail) writes the line {peer, event, detail}.
"use strict";

const readline = require("node:readline");

const library = require(`./peers/${process.argv[2]}.js`);
const peers = new Map();

function write(message) {
  process.stdout.write(`${JSON.stringify(message)}\n`);
}

async function call({method, peer, argument}) {
  if (peers.has(peer)) return peers.get(peer)[method](argument);
  const report = (event, detail = "") => write({peer, event, detail: String(detail)});
  const made = await library[method](argument, report);
  peers.set(peer, made);
  return made.port;
}

readline
  .createInterface({input: process.stdin})
  .on("line", (line) => {
    const request = JSON.parse(line);
    call(request).then(
      (result) => write({id: request.id, result}),
      (error) => write({id: request.id, error: String(error.stack || error.message || error)})
    );
  })
  .on("close", () => process.exit());

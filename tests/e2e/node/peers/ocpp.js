// A central system and a charger on ocpp-rpc, which leaves the OCPP heartbeat to its user.
"use strict";

const http = require("node:http");
const {RPCClient, RPCServer} = require("ocpp-rpc");
const {endpoint, listen} = require("../common.js");

// Strict mode checks each message against OCPP's schemas, the gateway's answers among them.
const OCPP = {protocols: ["ocpp1.6"], strictMode: true};

// `interval` is the period in seconds that a BootNotification is answered with.
exports.serve = ({port, interval, settings}, report) => {
  const central = new RPCServer({...OCPP, ...settings});
  const now = () => new Date().toISOString();
  central.on("client", (charger) => {
    report("joined", charger.identity);
    charger.on("disconnect", ({code}) => report("trouble", `closed with ${code}`));
    charger.handle("BootNotification", () => {
      report("boot", charger.identity);
      return {status: "Accepted", interval, currentTime: now()};
    });
    charger.handle("Heartbeat", () => {
      report("beat");
      return {currentTime: now()};
    });
    charger.handle("DataTransfer", ({params}) => ({status: "Accepted", data: params.data}));
  });
  return listen(http.createServer().on("upgrade", central.handleUpgrade), port);
};

exports.connect = async (options, report) => {
  const {origin, agent} = endpoint("ws", options);
  const charger = new RPCClient({
    ...OCPP,
    endpoint: `${origin}/ocpp`,
    identity: options.name,
    wsOpts: {agent},
    ...options.settings,
  });
  const trouble = (what) => report("trouble", what);
  charger.on("disconnect", ({code}) => trouble(`closed with ${code}`));
  charger.on("badMessage", ({error}) => trouble(error));
  await charger.connect();
  const model = {chargePointVendor: "Example", chargePointModel: "One"};
  const {interval} = await charger.call("BootNotification", model);
  const beat = () => charger.call("Heartbeat", {}).then(() => report("answered"), trouble);
  const timer = setInterval(beat, interval * 1000);
  charger.on("disconnect", () => clearInterval(timer));
  return {
    echo: async (data) => (await charger.call("DataTransfer", {vendorId: "Heartbeat", data})).data,
  };
};

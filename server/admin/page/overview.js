// The header, tiles and charts, all drawn from /metrics.

import { call } from "./api.js";
import { Chart, total } from "./chart.js";
import { byId, bytes, count, latency } from "./view.js";

// Rates in the tiles are averaged over this many readings, so that they hold still.
const READINGS_KEPT = 10;

/** @typedef {{name: string, labels: Record<string, string>, value: number}} Series */
/** @typedef {{time: number, series: Series[]}} Reading */

/** @param {string} text @returns {Series[]} */
function parse(text) {
  return [...text.matchAll(/^idlegate_(\w+)(?:\{(.*)\})? (\S+)$/gm)].map((line) => {
    const pairs = [...(line[2] || "").matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)];
    const labels = pairs.map(([, key, value]) => [key, value.replace(/\\(["\\])/g, "$1")]);
    return { name: line[1], labels: Object.fromEntries(labels), value: Number(line[3]) };
  });
}

/** @param {Reading} reading @param {string} name */
function select(reading, name) {
  return reading.series.filter((series) => series.name === name);
}

/** @param {Reading} reading @param {string} name @param {string} label */
function sumBy(reading, name, label) {
  /** @type {Map<string, number>} */
  const sums = new Map();
  for (const { labels, value } of select(reading, name)) {
    sums.set(labels[label], (sums.get(labels[label]) || 0) + value);
  }
  return sums;
}

/** @param {Reading} before @param {Reading} after @param {string} name @param {string} label */
function rateBy(before, after, name, label) {
  const earlier = sumBy(before, name, label);
  const rates = sumBy(after, name, label);
  const seconds = (after.time - before.time) / 1000;
  // A counter falls when the gateway restarts or a listener goes.
  for (const [key, value] of rates) {
    rates.set(key, Math.max(value - (earlier.get(key) || 0), 0) / seconds);
  }
  return rates;
}

/** @param {Map<string, number>} buckets Cumulative, by rising bound in seconds. */
function p99(buckets) {
  const all = buckets.get("+Inf");
  if (!all) return "–";
  const bounds = [...buckets].filter(([bound]) => bound !== "+Inf");
  const found = bounds.find(([, below]) => below >= all * 0.99);
  const [bound] = found || bounds[bounds.length - 1];
  return `${found ? "≤" : ">"} ${latency(Number(bound) * 1000)}`;
}

/** @param {string} text @param {"good" | "warn" | "bad"} tone */
export function showState(text, tone) {
  byId("state").textContent = text;
  byId("state").className = `pill ${tone}`;
}

export class Overview {
  constructor() {
    this.sessions = new Chart(byId("sessions-chart"), "level");
    this.closes = new Chart(byId("closes-chart"), "rate");
    /** @type {Reading[]} */
    this.readings = [];
  }

  async refresh() {
    const series = parse(await (await call("metrics")).text());
    const now = { time: performance.now(), series };
    const earlier = this.readings;
    this.readings = [...earlier, now].slice(-READINGS_KEPT);
    this.showLevels(now);
    if (earlier.length > 0) this.showRates(earlier[0], earlier[earlier.length - 1], now);
  }

  /** @param {Reading} now */
  showLevels(now) {
    const { node, version } = select(now, "info")[0].labels;
    document.title = `${node} · idlegate`;
    byId("node").textContent = `${node} · version ${version}`;
    if (select(now, "ready")[0].value === 1) showState("Ready", "good");
    else showState("Not ready", "warn");

    byId("tile-sessions").textContent = count(total(sumBy(now, "sessions", "listener")));
    const upstreams = select(now, "upstream_up");
    const up = upstreams.filter(({ value }) => value === 1).length;
    byId("tile-upstreams").textContent = upstreams.length ? `${up} of ${upstreams.length}` : "–";
    byId("tile-upstreams").className = up < upstreams.length ? "bad" : "";
  }

  /** @param {Reading} oldest @param {Reading} last @param {Reading} now */
  showRates(oldest, last, now) {
    /** @param {string} name @param {string} label */
    const average = (name, label) => rateBy(oldest, now, name, label);
    const heartbeats = average("heartbeats_total", "direction").get("in") || 0;
    byId("tile-heartbeats").textContent = count(heartbeats);
    byId("tile-traffic").textContent = bytes(total(average("bytes_total", "direction")));
    byId("tile-round-trip").textContent = p99(average("heartbeat_round_trip_seconds_bucket", "le"));

    const period = { from: last.time, to: now.time };
    this.sessions.add({ ...period, values: sumBy(now, "sessions", "listener") });
    this.closes.add({ ...period, values: rateBy(last, now, "closes_total", "reason") });
  }
}

// The feed of events. It reads the stream itself, because EventSource cannot send a token.

import { call } from "./api.js";
import { byId, element, visible } from "./view.js";

const MAX_ENTRIES = 100;
const MAX_DETAIL = 300;
const DRAW_MS = 200;
/** @type {Record<string, string>} */
const TONES = { open: "good", online: "good", close: "bad", offline: "warn", gap: "warn" };

/** @param {string} json */
function entry(json) {
  /** @type {Record<string, string>} */
  const event = JSON.parse(json);
  const parts =
    event.type === "gap"
      ? [`missed ${event.from} to ${event.to}`]
      : [event.identity || event.address || event.node, event.reason, event.text || event.base64];
  const text = visible(parts.filter(Boolean).join(" · ").slice(0, MAX_DETAIL));
  const detail = element("span", "detail", text);
  detail.title = text;
  const time = new Date(event.time || Date.now()).toLocaleTimeString("en-GB");
  const type = element("b", TONES[event.type] || "", event.type);
  return element("li", "", element("time", "muted", time), type, detail);
}

export class Feed {
  constructor() {
    /** @type {string[]} Not drawn yet. */
    this.waiting = [];
    this.lastId = "";
    this.paused = false;
    byId("pause").onclick = () => {
      this.paused = !this.paused;
      byId("pause").setAttribute("aria-pressed", String(this.paused));
    };
    setInterval(() => this.draw(), DRAW_MS);
  }

  /** Resolves when the stream ends; the next call resumes it. */
  async follow() {
    const headers = new Headers(this.lastId ? { "Last-Event-ID": this.lastId } : {});
    const { body } = await call("events", { headers, signal: null });
    if (!body) return;
    byId("feed-title").replaceChildren("Events");
    const reader = body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      const lines = read.value.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop() || "";
      this.take(lines);
    }
  }

  /** @param {string[]} lines */
  take(lines) {
    for (const line of lines) {
      if (line.startsWith("id: ")) this.lastId = line.slice("id: ".length);
      if (line.startsWith("data: ")) this.waiting.push(line.slice("data: ".length));
    }
    this.waiting = this.waiting.slice(-MAX_ENTRIES);
  }

  draw() {
    if (this.paused) return;
    const list = byId("events");
    list.prepend(...this.waiting.splice(0).map(entry).reverse());
    for (const old of [...list.children].slice(MAX_ENTRIES)) old.remove();
  }
}

// The table of sessions: search, time left and kick.

import { call, hasStatus } from "./api.js";
import { byId, count, element, span, visible } from "./view.js";

const MAX_ROWS = 100;
const SEARCH_PAGE = 1000;
const MAX_SEARCH_PAGES = 20;
const TYPING_PAUSE_MS = 150;
const URGENT_MS = 5000;

/**
 * @typedef {object} Session
 * @property {string} id
 * @property {string} listener
 * @property {string} [route]
 * @property {string} address
 * @property {?string} identity
 * @property {number} age_ms
 * @property {?number} round_trip_ms
 * @property {?{in_ms: number, reason: string}} deadline
 */
/** @typedef {{sessions: Session[], next: ?string}} Page */
/** @typedef {{sessions: Session[], summary: string}} Found */

/** @param {Session} session */
function servedBy({ listener, route }) {
  return route ? `${listener}/${route}` : listener;
}

/** @param {Record<string, string>} query @returns {Promise<Page>} */
async function list(query) {
  return (await call(`sessions?${new URLSearchParams(query)}`)).json();
}

/** @returns {Promise<Found>} */
async function oldest() {
  const { sessions, next } = await list({ limit: String(MAX_ROWS) });
  const summary = next ? `The oldest ${MAX_ROWS}. Search to find others.` : "";
  return { sessions, summary: sessions.length ? summary : "No client is connected." };
}

/**
 * The API matches whole values, so parts of one are matched here.
 * @param {string} text
 */
async function search(text) {
  const needle = text.toLowerCase();
  const exact = await list({ identity: text, limit: String(MAX_ROWS) });
  const found = new Map(exact.sessions.map((session) => [session.id, session]));
  /** @type {Record<string, string>} */
  const query = { limit: String(SEARCH_PAGE) };
  let summary = "";
  for (let pages = 1; !summary; pages++) {
    const page = await list(query);
    for (const session of page.sessions) {
      const fields = [session.id, session.identity || "", servedBy(session), session.address];
      if (fields.some((field) => field.toLowerCase().includes(needle))) {
        found.set(session.id, session);
      }
    }
    if (found.size > MAX_ROWS) summary = `The first ${MAX_ROWS} matches.`;
    else if (!page.next) summary = `${found.size} found.`;
    else if (pages < MAX_SEARCH_PAGES) query.after = page.next;
    else summary = `Among the oldest ${count(pages * SEARCH_PAGE)}, or with this whole identity.`;
  }
  return { sessions: [...found.values()].slice(0, MAX_ROWS), summary };
}

class Row {
  /** @param {Session} session @param {() => void} kick */
  constructor(session, kick) {
    const identity = element("td", "identity", visible(session.identity || "–"));
    identity.title = identity.textContent || "";
    this.age = element("td", "number");
    this.roundTrip = element("td", "number");
    this.timeLeft = element("span", "time-left");
    this.reason = element("span", "muted");

    // Rows move as sessions close, so one click alone could hit the wrong client.
    const button = element("button", "", "Kick");
    /** @param {boolean} armed */
    const arm = (armed) => {
      button.classList.toggle("armed", armed);
      button.textContent = armed ? "Confirm" : "Kick";
    };
    button.onclick = () => (button.classList.contains("armed") ? kick() : arm(true));
    button.onblur = () => arm(false);

    this.element = element(
      "tr",
      "",
      element("td", "muted", session.id),
      identity,
      element("td", "", servedBy(session)),
      element("td", "", session.address),
      this.age,
      this.roundTrip,
      element("td", "", this.timeLeft, this.reason),
      element("td", "", button),
    );
    this.element.dataset.session = session.id;
  }

  /** @param {Session} session */
  show({ age_ms: age, round_trip_ms: roundTrip, deadline }) {
    this.age.textContent = span(age);
    this.roundTrip.textContent = roundTrip === null ? "–" : `${roundTrip.toFixed(2)} ms`;
    this.timeLeft.textContent = deadline ? span(deadline.in_ms) : "no limit";
    this.timeLeft.classList.toggle("bad", deadline !== null && deadline.in_ms < URGENT_MS);
    this.reason.textContent = deadline ? deadline.reason : "";
  }
}

export class SessionTable {
  constructor() {
    /** @type {Map<string, Row>} Kept between refreshes, so that focus and selection stay. */
    this.rows = new Map();
    this.input = /** @type {HTMLInputElement} */ (byId("search"));
    let typing = 0;
    this.input.oninput = () => {
      clearTimeout(typing);
      typing = setTimeout(() => this.refresh(), TYPING_PAUSE_MS);
    };
  }

  async refresh() {
    const text = this.input.value.trim();
    const found = await (text ? search(text) : oldest());
    if (text === this.input.value.trim()) this.show(found);
  }

  /** @param {Found} found */
  show({ sessions, summary }) {
    const body = byId("sessions");
    const shown = new Set(sessions.map(({ id }) => id));
    for (const [id, row] of this.rows) {
      if (shown.has(id)) continue;
      row.element.remove();
      this.rows.delete(id);
    }
    sessions.forEach((session, index) => {
      const row = this.rows.get(session.id) || new Row(session, () => this.kick(session.id));
      this.rows.set(session.id, row);
      row.show(session);
      const occupant = body.children.item(index);
      if (occupant !== row.element) body.insertBefore(row.element, occupant);
    });
    byId("sessions-summary").textContent = summary;
  }

  /** @param {string} id */
  async kick(id) {
    let fault = "";
    try {
      await call(`sessions/${id}`, { method: "DELETE" });
    } catch (error) {
      if (!hasStatus(error, 404)) fault = `${id} was not kicked. ${error}`;
    }
    byId("kick-fault").textContent = fault;
    await this.refresh();
  }
}

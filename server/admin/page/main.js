// Signs in if the gateway wants a token, and keeps each part of the page fresh.

import { hasStatus, hasToken, setToken, sleep } from "./api.js";
import { Feed } from "./feed.js";
import { Overview, showState } from "./overview.js";
import { SessionTable } from "./sessions.js";
import { byId } from "./view.js";

const REFRESH_MS = 1000;

function askForToken() {
  if (!byId("sign-in").hidden) return;
  showState("Signed out", "warn");
  byId("sign-in-hint").textContent = hasToken()
    ? "The gateway refused that token."
    : "Enter the admin.token of this gateway's configuration.";
  byId("dashboard").hidden = true;
  byId("sign-in").hidden = false;
  byId("token").focus();
}

/**
 * Runs `task` again and again, while the page is in view.
 * @param {() => Promise<void>} task
 * @param {() => void} showFailure
 */
async function repeat(task, showFailure) {
  for (;;) {
    try {
      if (!document.hidden && byId("sign-in").hidden) await task();
    } catch (error) {
      if (hasStatus(error, 401)) askForToken();
      else showFailure();
    }
    await sleep(REFRESH_MS);
  }
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  setToken(/** @type {HTMLInputElement} */ (byId("token")).value.trim());
  location.reload();
};

const overview = new Overview();
const table = new SessionTable();
const feed = new Feed();
repeat(
  async () => {
    await overview.refresh();
    byId("dashboard").hidden = false;
  },
  () => showState("No answer", "bad"),
);
repeat(
  () => table.refresh(),
  () => table.show({ sessions: [], summary: "The gateway did not list its sessions." }),
);
repeat(
  () => feed.follow(),
  () => byId("feed-title").replaceChildren("Events, reconnecting"),
);

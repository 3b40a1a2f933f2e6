// Keeps the Device list up to date as workers come and go. It never changes the user's choice.

import { find, make } from "./page.js";

const POLL_SECONDS = 10; // a whole class may have the page open
const picker = find("#options [name=device]");
let isAsking = false;

async function refresh() {
  if (document.hidden || isAsking) return;
  isAsking = true;
  try {
    const response = await fetch(picker.dataset.source, { signal: AbortSignal.timeout(POLL_SECONDS * 1000) });
    if (response.status === 200) show([...make("select", { innerHTML: await response.text() }).options]);
  } catch {
    // The next run says what is wrong with the server.
  } finally {
    isAsking = false;
  }
}

/** Options are changed in place, since the list may be open. */
function show(offered) {
  const listed = new Map([...picker.options].map((option) => [option.value, option]));
  for (const fresh of offered) {
    // Not `fresh` itself, which may be the selected one in its own list and would stay so.
    const option = listed.get(fresh.value) ?? picker.appendChild(new Option("", fresh.value));
    option.dataset.name = fresh.dataset.name;
    if (option.text !== fresh.text) option.text = fresh.text;
    listed.delete(fresh.value);
  }
  for (const gone of [...listed.values()].filter((option) => option.dataset.name)) {
    if (gone.selected) gone.text = `Offline · ${gone.dataset.name}`;
    else gone.remove();
  }
}

function poll() {
  const seconds = POLL_SECONDS * (0.75 + Math.random() / 2); // so that pages opened together drift apart
  setTimeout(() => refresh().then(poll), seconds * 1000);
}

picker.addEventListener("focus", refresh);
document.addEventListener("visibilitychange", refresh);
poll();

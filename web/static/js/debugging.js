// The tools that narrow a fault down: going on from a stage, shrinking, and comparing with the result before.

import { revealEditor } from "./panes.js";
import { run } from "./job.js";
import { forgetInputs } from "./options.js";
import { find, on, showNotice } from "./page.js";
import { deriveProgram } from "./program.js";

const SHRINK_SECONDS = 30;

const POLL_MS = 250;

const asWeights = (digest, label) => (digest ? { digest, label } : undefined);

async function ask(url, options) {
  const answer = await fetch(url, options);
  if (!answer.ok) throw new Error(answer.statusText);
  return answer.json();
}

/** A large model's computed constants are not kept, so the server may have to lower it again first. */
async function draftOfStage(job, number) {
  const draft = await ask(`/jobs/${job}/passes/${number}/draft`, { method: "POST" });
  if (!draft.job) return draft;
  showNotice("Working out the constants of this stage.");
  let again;
  while ((again = await ask(`/api/v1/jobs/${draft.job}`)).state !== "done") {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
  return { source: (await ask(`/api/v1/jobs/${draft.job}/passes/${number}`)).text, constants: again.constants };
}

function goOnWith(source, title, keptData) {
  deriveProgram(source, title, keptData);
  revealEditor();
  run();
}

on("click", "[data-edit-from]", async ({ dataset: { editFrom, number, title } }) => {
  const shown = find("#job").dataset.id;
  const draft = await draftOfStage(editFrom, number).catch(() => null);
  if (shown !== find("#job").dataset.id) return; // the user has gone on to something else
  if (draft) goOnWith(draft.source, title, asWeights(draft.constants, "of this stage"));
  else showNotice("This stage could not be fetched. Run the program again.");
});

on("click", "#shrink", () => run({ options: { shrink: SHRINK_SECONDS } }));
on("click", "[data-open-shrunk]", (button) => {
  const needsData = "needsData" in button.dataset;
  if (!needsData) forgetInputs();
  const weights = asWeights(button.dataset.needsData, "of the original");
  goOnWith(find("#shrunk template").content.textContent, "shrunk", weights);
});

let previous, latest; // the ids of the last two jobs that finished
find("#status").addEventListener("htmx:afterSettle", () => {
  const [button, { id }] = [find("#compare"), find("#job").dataset];
  if (!button) return;
  if (id !== latest) [previous, latest] = [latest, id];
  button.search = new URLSearchParams({ left: previous ?? id, right: id });
});

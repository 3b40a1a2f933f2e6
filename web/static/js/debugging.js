// The tools that narrow a fault down: going on from a stage, shrinking, and comparing with the result before.

import { revealEditor } from "./furniture.js";
import { run } from "./job.js";
import { importedModel } from "./models.js";
import { forgetInputs, keptWeights } from "./options.js";
import { find, on, showNotice } from "./page.js";
import { deriveProgram } from "./program.js";

const SHRINK_SECONDS = 30;

const weights = () => importedModel()?.weights ?? keptWeights();

function goOnWith(source, title, keptData) {
  deriveProgram(source, title, keptData);
  revealEditor();
  run();
}

on("click", "[data-edit-from]", async ({ dataset: { editFrom, title } }) => {
  const answer = await fetch(editFrom).catch(() => null);
  if (answer?.ok) goOnWith(await answer.text(), title, weights());
  else showNotice("The text could not be fetched. Run the program again.");
});

on("click", "#shrink", () => run({ options: { shrink: SHRINK_SECONDS } }));
on("click", "[data-open-shrunk]", (button) => {
  const needsData = "needsData" in button.dataset;
  if (!needsData) forgetInputs();
  goOnWith(find("#shrunk template").content.textContent, "shrunk", needsData ? weights() : undefined);
});

let previous, latest; // the ids of the last two jobs that finished
find("#status").addEventListener("htmx:afterSettle", () => {
  const [button, { id }] = [find("#compare"), find("#job").dataset];
  if (!button) return;
  if (id !== latest) [previous, latest] = [latest, id];
  button.search = new URLSearchParams({ left: previous ?? id, right: id });
});

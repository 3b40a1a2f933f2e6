// Joins the parts of the page, and starts the first job.

import { copyFor } from "./copy.js";
import "./debugging.js";
import "./devices.js";
import "./menus.js";
import { revealEditor } from "./panes.js";
import "./follow.js";
import "./graph_tab.js";
import { readUrl, startHistory } from "./history.js";
import { run } from "./job.js";
import { openLink } from "./links.js";
import { editAsRelax } from "./models.js";
import { forgetInputs, keepWeights, switchPass } from "./options.js";
import { find, on, pageData } from "./page.js";
import "./pass_search.js";
import { chosenPass, preferPass } from "./passes.js";
import { changeOptions, discardProgram, editors, findProgram, openProgram, startingProgram } from "./program.js";
import "./timeline.js";
import "./tune.js";

on("change", "#picker", (picker) => {
  const program = findProgram(picker.value) ?? startingProgram(); // another tab may have discarded a draft
  openProgram(program);
  if (program.focus) preferPass(program.focus);
  run();
});

on("click", "#discard", () => {
  if (!confirm("Discard these edits for good?")) return;
  discardProgram();
  run();
});

document.addEventListener("options-changed", () => run());
on("change", "#options", () => changeOptions({}));
on("submit", "#options", (_, event) => event.preventDefault());
on("click", "[data-set-options]", (button) => changeOptions(JSON.parse(button.dataset.setOptions)));
on("change", "#pass-switch", (control) => changeOptions(switchPass(control.dataset.pass, control.checked)));
on("click", "[data-forget-inputs]", () => {
  forgetInputs();
  changeOptions({});
});
on("click", "[data-forget-records]", () => changeOptions({ records: "" }));
on("click", "[data-forget-weights]", () => {
  keepWeights(undefined);
  changeOptions({});
});

on("click", "[data-line]", ({ dataset: { pane, line, column = 1 } }) => {
  revealEditor();
  if (pane === "schedule") find("#schedule-pane").open = true;
  else editAsRelax();
  editors[pane].goTo(Number(line), Number(column));
});

on("click", "[data-copy-editor]", (button) => copyFor(button, editors[button.dataset.copyEditor].text));

document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  run();
});

if (navigator.userAgent.includes("Mac")) find("#run kbd").textContent = "⌘ Enter";
const wanted = readUrl();
// htmx readies the Run button on DOMContentLoaded too, and its listener was added first.
if (pageData.link) {
  document.addEventListener("DOMContentLoaded", openLink);
} else if (!pageData.isLesson) {
  // A lesson's own script opens its program.
  const program = startingProgram(wanted.program);
  openProgram(program);
  if (program.focus && (wanted.program || !chosenPass().stage)) preferPass(program.focus);
  document.addEventListener("DOMContentLoaded", () => run());
}
// The URL's view goes over the one that a link or a lesson opens with, so it comes after all their listeners.
window.addEventListener("DOMContentLoaded", () => startHistory(wanted));

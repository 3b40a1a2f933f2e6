// A lesson: each step opens its program in the playground, runs it, and shows its view.

import { findDraft, isDraft } from "./drafts.js";
import { onTurn, showPage } from "./guide.js";
import { run } from "./job.js";
import { readOptions } from "./options.js";
import { find, on, pageData, thisBrowser, thisTab } from "./page.js";
import { currentProgram, openProgram } from "./program.js";
import { emphasize } from "./emphasis.js";
import { showView } from "./view.js";

const lesson = JSON.parse(find("#lesson-data").textContent);
const ACTIONS = { predict: "Show the answer", break: "Break it" };
const pickerEntry = new Option("", `lesson-${lesson.name}`);

let index;
let isRevealed; // whether the second part of a prediction or a break is on show
let original; // what the step put in the editor
let submitted; // and what was last run

const step = () => lesson.steps[index];
const isResultHidden = () => step().kind === "predict" && !isRevealed;
const draftKey = () => `lesson-draft.${lesson.name}.${index}.${step().kind === "break" && isRevealed}`;

/** What the editor and the options hold. The device is the learner's to choose. */
function content() {
  const { source, options } = currentProgram();
  return JSON.stringify([source, { ...options, device: undefined }]);
}

function showText() {
  const page = showPage(index, isRevealed ? "" : ACTIONS[step().kind]);
  const secondPart = page.querySelector(".second-part");
  if (secondPart) secondPart.hidden = !isRevealed;
  if (isRevealed) secondPart?.scrollIntoView({ block: "nearest" });
  find("#prediction-prompt").hidden = !isResultHidden();
  if (index === lesson.steps.length - 1 && (isRevealed || !secondPart)) thisBrowser.set(`finished.${lesson.name}`, true);
}

/** The step's program, or the draft that the learner made of it. */
function openStepProgram() {
  const { source, options } = step().kind === "break" && !isRevealed ? step().start : step().program;
  const title = `${lesson.title}, step ${index + 1}`;
  const program = { name: pickerEntry.value, title, source, options: { ...options, device: readOptions().device } };
  const draft = findDraft(thisTab.get(draftKey()));
  pickerEntry.text = `The program of step ${index + 1}`;
  pageData.examples[0] = program; // the list finds it there, and a discarded draft gives way to it
  original = undefined;
  openProgram(program);
  original = content();
  if (draft) openProgram(draft);
  noticeChanges();
}

function noticeChanges() {
  if (original === undefined) return;
  find("#strayed").hidden = content() === original;
  thisTab.set(draftKey(), isDraft(currentProgram()) ? currentProgram().name : null);
}

function showStepView() {
  showView(step().view);
  emphasize(step().view, step().kind === "break" && !isRevealed ? [] : step().emphasized);
}

/** A prediction runs nothing, since even an underline in the editor would give its answer away. */
function showResult() {
  if (isResultHidden()) return;
  showStepView();
  if (content() !== submitted) run();
  else document.dispatchEvent(new Event("text-edited")); // so that the result no longer says "Edited since"
}

function readUrl() {
  const query = new URLSearchParams(location.search);
  index = Math.min(Math.max(parseInt(query.get("step")) || 1, 1), lesson.steps.length) - 1;
  isRevealed = query.has("revealed");
  showText();
  openStepProgram();
  showResult();
}

function go(wanted) {
  history.pushState(null, "", `?step=${wanted + 1}`);
  readUrl();
}

function uncover() {
  isRevealed = true;
  history.replaceState(null, "", `?step=${index + 1}&revealed`);
  showText();
}

onTurn(go);
on("click", "#guide-reveal, [data-reveal]", () => {
  uncover();
  if (step().kind === "break") openStepProgram();
  showResult();
});
on("click", "#restore-step", () => {
  thisTab.set(draftKey(), null); // the draft itself stays in the list
  openStepProgram();
  showResult();
  find("#guide-text").focus();
});

find("#run").addEventListener("htmx:beforeRequest", () => (submitted = content()));
find("#run").addEventListener("htmx:afterRequest", ({ detail }) => detail.successful || (submitted = undefined));
find("#run").addEventListener("run", () => {
  if (!isResultHidden()) return;
  uncover(); // whoever runs a prediction wants its answer
  showStepView();
});
for (const type of ["program-changed", "text-edited"]) document.addEventListener(type, noticeChanges);
window.addEventListener("popstate", readUrl);

find("#picker").prepend(pickerEntry);
pageData.examples.unshift({ name: pickerEntry.value });
document.addEventListener("DOMContentLoaded", readUrl);

// Keeps the program's name and the view in the URL's hash, so that Back, Forward, a reload and a bookmark restore them.
// No text goes there: edits live in drafts, and moving through history only opens one or another.

import { run } from "./job.js";
import { find, pageData } from "./page.js";
import { choosePass, chosenPass } from "./passes.js";
import { currentProgram, findProgram, openProgram } from "./program.js";
import { currentView, showView } from "./view.js";

const { link, isLesson } = pageData;
const HOME = find(".brand").pathname;
const OPENED_AT = location.pathname + location.search;

const isShowingLink = () => Boolean(link) && currentProgram().name === `link-${link.id}`;

function hashOf({ program, tab, stage, step, follow }) {
  const fields = { program, tab, pass: stage, step, [typeof follow === "string" ? "node" : "line"]: follow };
  return `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;
}

/** The program and the view that the URL names. The view is null if it names none. */
export function readUrl() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const count = (name) => (/^\d{1,9}$/.test(fields.get(name)) ? Number(fields.get(name)) : 0);
  const follow = fields.get("node") ?? (count("line") || null);
  const view = { tab: fields.get("tab"), stage: fields.get("pass"), step: count("step"), follow };
  return { program: fields.get("program"), view: view.tab || view.stage || follow ? view : null };
}

function urlOfPage() {
  const view = { ...currentView(), ...chosenPass() };
  if (isLesson) return location.pathname + location.search + hashOf(view);
  if (isShowingLink()) return OPENED_AT + (hashOf(view) === hashOf(link.view) ? "" : hashOf(view));
  return HOME + hashOf({ program: currentProgram().name, ...view });
}

// Writing

let isStepping = false; // the user's last act was a step: an arrow key, or an arrow button above the diff
let entryIsOfSteps = false; // and the newest entry was made by one, so that further steps replace it
let isDue = false;

function write(mayPush) {
  const url = urlOfPage();
  if (isLesson) return history.replaceState(history.state, "", url); // its steps are the entries
  const { title, options } = currentProgram();
  const isNew = mayPush && url !== location.pathname + location.search + location.hash;
  history[isNew && !(isStepping && entryIsOfSteps) ? "pushState" : "replaceState"]({ options }, "", url);
  if (isNew) entryIsOfSteps = isStepping;
  document.title = `${title} · lowerlab`;
}

/** One act may change the program, the tab and the pass in turn. They make one entry. */
function record() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    write(true);
  });
}

// Reading

function restoreView(view) {
  if (!view) return;
  showView(view);
  if (!view.stage) choosePass(null);
}

function restoreProgram(name) {
  const program = findProgram(name);
  if (!program || name === currentProgram().name) return;
  // A draft keeps its own options. An example gets those that it was left with.
  const isExample = pageData.examples.includes(program);
  openProgram(isExample ? { ...program, options: history.state?.options ?? program.options } : program);
  run();
}

/** Shows the URL's view, and then makes the URL say what is really on show. */
function settle({ program, view }) {
  restoreView(view);
  find("#missing-program").hidden = !program || isLesson || program === currentProgram().name;
  entryIsOfSteps = false;
  write(false);
}

function restoreFromAddress() {
  const wanted = readUrl();
  if (isLesson) return setTimeout(settle, 0, wanted); // after the lesson has shown its step
  if (location.pathname === HOME) {
    restoreProgram(wanted.program);
    settle(wanted);
  } else if (isShowingLink()) {
    settle({ view: wanted.view ?? link.view });
  } else {
    location.reload(); // back to a link that was forked, which the server has
  }
}

// Added now, so that it reads the URL before a lesson's listener shows its step and rewrites it.
window.addEventListener("popstate", restoreFromAddress);

/** To be called once the page has opened its first program. */
export function startHistory(wanted) {
  settle(wanted);
  document.addEventListener("view-changed", record);
  document.addEventListener("program-changed", () => {
    find("#missing-program").hidden = true;
    record();
  });
  const notice = (type, isStep) => document.addEventListener(type, (event) => (isStepping = isStep(event)), true);
  notice("keydown", ({ key, target }) => key.startsWith("Arrow") && !target.matches("#picker"));
  notice("click", ({ target }) => Boolean(target.closest("[data-move], [data-step]")));
  notice("input", ({ target }) => target.matches("#step-picker"));
}

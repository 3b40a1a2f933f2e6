// The list of passes, and the one on show. The choice outlives the job, so an edit can be watched at one pass.

import { find, findAll, loadInto, on, thisBrowser, thisTab } from "./page.js";

const LAYOUTS = ["unified", "split", "whole"];
const PATIENCE_MS = 300; // for the chosen pass, before a job's earlier ones take the place of the last job's
const list = find("#pass-list");
const stage = find("#stage");
const unfoldedPhases = new Set();
let choice = thisTab.get("pass"); // { key, step }
let wantedUrl = null; // an answer from any other has been overtaken by a newer choice or job
let layout = thisBrowser.get("layout", "unified");

/** What was asked for, which the job on show may lack. */
export const chosenPass = () => ({ stage: choice?.key ?? null, step: choice?.step ?? 0 });

export function passInView() {
  const key = currentPass()?.dataset.key ?? null;
  return { stage: key, step: key === choice?.key ? choice.step : 0, layout };
}

/** For the next pass that is shown. */
export function setLayout(name) {
  layout = LAYOUTS.includes(name) ? name : LAYOUTS[0];
}

/** Choose the pass to show once a job has it. */
export function preferPass(key, step = 0) {
  choice = { key, step };
  thisTab.set("pass", choice);
  document.dispatchEvent(new Event("view-changed"));
}

export function choosePass(key, step = 0) {
  preferPass(key, step);
  show();
}

const isGrowing = (passes) => passes.querySelector("#passes-to-come");

function show() {
  const passes = findAll(".pass");
  // A job that stopped early may lack the chosen pass. The last that it shows is the nearest to the fault.
  const chosen = passes.find((pass) => pass.dataset.key === choice?.key);
  const current = chosen ?? findAll(".pass:not(.folded)").at(isGrowing(list) ? 1 : -1);
  for (const pass of passes) pass.ariaCurrent = pass === current ? "true" : null;
  makeListTabbable();
  if (!current) {
    wantedUrl = null;
    stage.replaceChildren();
    return;
  }
  const url = `${current.dataset.url}?${new URLSearchParams({ layout, step: chosen ? choice.step : 0 })}`;
  if (url === wantedUrl && isGrowing(list)) return;
  keepInView(current);
  wantedUrl = url;
  loadInto(stage, wantedUrl);
}

/** The list is one stop for the Tab key: the pass on show, or the first one that a search has left. */
export function makeListTabbable() {
  const stop = find(".pass[aria-current]:not([hidden])") ?? find(".pass:not([hidden])");
  for (const pass of findAll(".pass")) pass.tabIndex = pass === stop ? 0 : -1;
}

/** Scrolls the list alone; scrollIntoView would also move a narrow page away from the editor. */
function keepInView(pass) {
  if (!pass.offsetParent) return;
  const [outer, inner] = [list.getBoundingClientRect(), pass.getBoundingClientRect()];
  const margin = inner.height;
  list.scrollTop += Math.max(inner.bottom + margin - outer.bottom, 0) + Math.min(inner.top - margin - outer.top, 0);
}

const currentPass = () => find(".pass[aria-current]");

function move(distance) {
  const visible = findAll(".pass").filter((pass) => pass.offsetParent);
  const next = visible[visible.indexOf(currentPass()) + distance];
  if (next) choosePass(next.dataset.key);
  return next;
}

function showFolds() {
  for (const button of findAll(".unfold")) {
    button.ariaExpanded = unfoldedPhases.has(button.closest(".phase").dataset.phase);
  }
}

// Most jobs are compiled in a moment, and then a glimpse of another pass would only be a flicker.
let growing = {}; // { job, since }
document.addEventListener("htmx:oobBeforeSwap", (event) => {
  const { detail } = event;
  const job = detail.target === list && isGrowing(detail.fragment)?.dataset.job;
  if (!job) return;
  if (job !== growing.job) growing = { job, since: performance.now() };
  const keys = [...detail.fragment.querySelectorAll(".pass:not(.folded)")].map((pass) => pass.dataset.key);
  const isOverdue = !stage.hasChildNodes() || performance.now() - growing.since > PATIENCE_MS;
  if (!keys.includes(choice?.key) && !(keys.length > 1 && isOverdue)) event.preventDefault();
});

document.addEventListener("htmx:oobAfterSwap", ({ detail }) => {
  if (detail.target !== list) return;
  showFolds();
  show();
});

stage.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.target === stage && detail.requestConfig.path !== wantedUrl) detail.shouldSwap = false;
});

let passOnShow;
stage.addEventListener("htmx:afterSettle", (event) => {
  if (event.target !== stage) return;
  const hasRoom = Math.min(innerWidth, innerHeight) > 480; // on a phone, the pass's lesson would push its diff out of sight
  find(".lesson").open = thisTab.get("lesson-open", hasRoom && !find("#guide")); // a guide has its own words
  if (passOnShow !== currentPass()?.dataset.key) stage.scrollTop = 0;
  const fault = stage.querySelector(".at-fault.added")?.getBoundingClientRect();
  if (fault) stage.scrollTop += Math.max(fault.bottom + 2 * fault.height - stage.getBoundingClientRect().bottom, 0);
  passOnShow = currentPass()?.dataset.key;
});

on("click", ".lesson > summary", (summary) => thisTab.set("lesson-open", !summary.parentElement.open));
on("click", ".pass", (pass) => choosePass(pass.dataset.key));
on("mousedown", ".pass", (pass) => isGrowing(list) && choosePass(pass.dataset.key)); // it may be gone before the click
on("click", "[data-move]", (button) => move(Number(button.dataset.move)));
on("click", "[data-step]", (button) => choosePass(currentPass().dataset.key, Number(button.dataset.step)));
on("change", "#step-picker", (picker) => choosePass(currentPass().dataset.key, Number(picker.value)));

on("keydown", ".pass", (_, event) => {
  const distance = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  const stepButton = { ArrowLeft: "#previous-step", ArrowRight: "#next-step" }[event.key];
  if (event.altKey || event.metaKey || !(distance || stepButton)) return;
  event.preventDefault();
  if (distance) move(distance)?.focus();
  else find(stepButton)?.click();
});

on("click", ".unfold", (button) => {
  const { phase } = button.closest(".phase").dataset;
  if (!unfoldedPhases.delete(phase)) unfoldedPhases.add(phase);
  showFolds();
});

on("click", "[data-layout]", (button) => {
  layout = button.dataset.layout;
  thisBrowser.set("layout", layout);
  document.dispatchEvent(new Event("view-changed"));
  show();
});

// The furniture: tabs, the divider, light and dark, the More menu and copy buttons.

import { find, findAll, make, on, showNotice, thisBrowser, thisTab } from "./page.js";

const root = document.documentElement;

// Tabs

const tabs = findAll("[role=tab]");

export function selectTab(chosen) {
  for (const tab of tabs) {
    tab.ariaSelected = tab === chosen;
    tab.tabIndex = tab === chosen ? 0 : -1;
    find(`#panel-${tab.dataset.tab}`).hidden = tab !== chosen;
  }
  thisTab.set("tab", chosen.dataset.tab);
}

on("click", "[role=tab]", selectTab);
on("keydown", "[role=tab]", (tab, event) => {
  const here = tabs.indexOf(tab);
  const index = { ArrowLeft: here - 1, ArrowRight: (here + 1) % tabs.length, Home: 0, End: -1 }[event.key];
  if (index === undefined) return;
  event.preventDefault();
  selectTab(tabs.at(index));
  tabs.at(index).focus();
});
selectTab(tabs.find((tab) => tab.dataset.tab === thisTab.get("tab")) ?? tabs[0]);

// The divider. Narrower than it is useful, the editor hides.

const divider = find("#divider");
const USUAL_WIDTH = Number(divider.ariaValueNow);
const NARROWEST = 20;
const editorWidth = () => Number(divider.ariaValueNow);

function setEditorWidth(percent) {
  divider.ariaValueNow = percent < NARROWEST ? 0 : Math.min(Math.round(percent * 10) / 10, divider.ariaValueMax);
  root.style.setProperty("--editor-width", `${editorWidth()}%`);
  find("#workspace").classList.toggle("editor-hidden", editorWidth() === 0);
  find("#toggle-editor").textContent = editorWidth() ? "Hide the editor" : "Show the editor";
  thisTab.set("editor-width", editorWidth());
}

const toggleEditor = () => setEditorWidth(editorWidth() ? 0 : USUAL_WIDTH);
export const revealEditor = () => setEditorWidth(editorWidth() || USUAL_WIDTH);

divider.addEventListener("pointerdown", (event) => divider.setPointerCapture(event.pointerId));
divider.addEventListener("pointermove", (event) => {
  if (divider.hasPointerCapture(event.pointerId)) setEditorWidth((100 * event.clientX) / root.clientWidth);
});
on("click", "#toggle-editor", toggleEditor);
divider.addEventListener("keydown", ({ key }) => {
  if (key === "Enter") toggleEditor();
  if (key === "ArrowLeft") setEditorWidth(editorWidth() - 4);
  if (key === "ArrowRight") setEditorWidth(Math.max(editorWidth() + 4, NARROWEST));
});
setEditorWidth(thisTab.get("editor-width", USUAL_WIDTH));

// The More menu

const menu = find("#more");
document.addEventListener("click", (event) => (menu.open &&= menu.contains(event.target)));
menu.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  menu.open = false;
  menu.querySelector("summary").focus();
});

// Copying

on("click", "[data-copy]", (button) => {
  copyFor(button, document.getElementById(button.dataset.copy).content.textContent);
});
on("click", "[data-copy-from]", async (button) => {
  const answer = await fetch(button.dataset.copyFrom).catch(() => null);
  if (answer?.ok) copyFor(button, await answer.text());
  else showNotice("The text could not be fetched. Run the program again.");
});

async function copyFor(button, text) {
  if (!(await copy(text))) {
    showNotice("The browser would not let the page copy. Select the text and copy it yourself.");
    return;
  }
  button.focus();
  button.dataset.label ??= button.textContent;
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = button.dataset.label), 1500);
}

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A page served over plain HTTP, as on a classroom's network, has only the older way.
    const area = (find("dialog[open]") ?? document.body).appendChild(make("textarea", { value: text }));
    area.select();
    const copied = document.execCommand("copy");
    area.remove();
    return copied;
  }
}

// The furniture: tabs, the menus and the keyboard help.

import { find, findAll, on, onShortcut, thisTab } from "./page.js";

export { revealEditor } from "./panes.js";

// Tabs

const tabs = findAll("[role=tab]");

export function selectTab(chosen) {
  for (const tab of tabs) {
    tab.ariaSelected = tab === chosen;
    tab.tabIndex = tab === chosen ? 0 : -1;
    find(`#panel-${tab.dataset.tab}`).hidden = tab !== chosen;
  }
  thisTab.set("tab", chosen.dataset.tab);
  document.dispatchEvent(new Event("view-changed"));
}

on("click", "[role=tab]", selectTab);
on("keydown", "[role=tab]", (tab, event) => {
  const here = tabs.indexOf(tab);
  const index = { ArrowLeft: here - 1, ArrowRight: (here + 1) % tabs.length, Home: 0, End: -1 }[event.key];
  if (index === undefined || event.altKey || event.metaKey) return; // those are Back and Forward
  event.preventDefault();
  selectTab(tabs.at(index));
  tabs.at(index).focus();
});
selectTab(tabs.find((tab) => tab.dataset.tab === thisTab.get("tab")) ?? tabs[0]);

// The More menu

const menu = find("#more");
document.addEventListener("click", (event) => (menu.open &&= menu.contains(event.target)));
menu.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  menu.open = false;
  menu.querySelector("summary").focus();
});

// A narrow screen keeps all the options behind a button.

on("click", "#toggle-options", (button) => (button.ariaExpanded = button.ariaExpanded !== "true"));

// The keyboard help

const showHelp = () => find("#help").showModal();
on("click", "#show-help", showHelp);
onShortcut("?", showHelp);
on("click", "#help", (dialog, { target }) => target === dialog && dialog.close()); // a click on the backdrop

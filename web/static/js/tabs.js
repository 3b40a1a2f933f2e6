// The tabs of the result.

import { find, findAll, on, thisTab } from "./page.js";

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

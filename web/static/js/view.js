// What the reader is looking at, as one value: links keep it, lessons set it, and the back button restores it.

import { follow, followed } from "./follow.js";
import { selectTab } from "./tabs.js";
import { find, findAll } from "./page.js";
import { choosePass, passInView } from "./passes.js";

/** The fields of `View` in compiler/stored/link.py, except for `lines`, which belongs to the editor. */
export function currentView() {
  return { tab: find("[role=tab][aria-selected=true]").dataset.tab, ...passInView(), follow: followed() };
}

/** It may come before the job does: the pass is shown once a job has it. */
export function showView({ tab, stage, step = 0, follow: key = null }) {
  if (stage) choosePass(stage, step);
  selectTab(findAll("[role=tab]").find((each) => each.dataset.tab === tab) ?? find("[role=tab]"));
  follow(key);
}

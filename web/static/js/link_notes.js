// Reading a link's notes, and the view that a note or a link is pinned to.

import { onTurn, showPage } from "./guide.js";
import { find, on, pageData, thisTab } from "./page.js";
import { editors } from "./program.js";
import { currentView, showView } from "./view.js";

export function viewToPin() {
  const isEdited = find("#results").classList.contains("edited"); // then lines count in another text than the job's
  return { ...currentView(), lines: isEdited ? null : editors.source.selectedLines };
}

export function showPinned(view) {
  showView(view);
  if (view.lines) editors.source.selectLines(...view.lines);
}

/** The URL holds the view, so Back returns to the note that is pinned to it. */
export function startNotes() {
  const { id, notes } = pageData.link;
  const key = `note.${id}`;
  const path = location.pathname;

  function turnTo(index) {
    thisTab.set(key, index);
    showPage(index);
  }

  function followView() {
    const shown = currentView();
    const isShown = ({ view }) => ["tab", "stage", "step", "follow"].every((name) => (view[name] ?? shown[name]) === shown[name]);
    if (!isShown(notes[thisTab.get(key, 0)]) && notes.some(isShown)) turnTo(notes.findIndex(isShown));
  }

  function go(index) {
    turnTo(index);
    showPinned(notes[index].view);
  }

  onTurn(go);
  on("click", "#restore-step", () => location.assign(path));
  for (const type of ["program-changed", "options-changed"]) {
    document.addEventListener(type, () => (find("#strayed").hidden = false));
  }
  window.addEventListener("popstate", () => setTimeout(followView));
  go(thisTab.get(key, 0));
}

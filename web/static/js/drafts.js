// The user's edited programs. Editing an example starts a draft, so that neither ever replaces the other.

import { find, showNotice, thisBrowser } from "./page.js";

const unsaved = new Map(); // drafts that the browser would not store; they last as long as the page

const allDrafts = () => ({ ...thisBrowser.get("drafts", {}), ...Object.fromEntries(unsaved) });

export const isDraft = (program) => program.name.startsWith("draft-");
export const findDraft = (name) => Object.values(allDrafts()).find((draft) => draft.name === name);

export const newDraft = (title) => ({ name: `draft-${Date.now()}`, title });

export function startDraft(example) {
  const when = new Date().toLocaleString([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
  return newDraft(`${example.title.split(", edited")[0]}, edited ${when}`);
}

export function saveDraft(draft) {
  if (thisBrowser.set("drafts", { ...allDrafts(), [draft.name]: draft })) {
    unsaved.clear();
  } else {
    unsaved.set(draft.name, draft);
    showNotice("This browser will not store your edits. Copy them before you close the page.");
  }
}

export function discardDraft(name) {
  unsaved.delete(name);
  const { [name]: _, ...others } = allDrafts();
  thisBrowser.set("drafts", others);
}

export function listDrafts() {
  const options = Object.values(allDrafts()).map((draft) => new Option(draft.title, draft.name));
  find("#drafts").replaceChildren(...options.reverse());
  find("#drafts").hidden = options.length === 0;
}

window.addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());

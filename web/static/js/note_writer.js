// Writing the notes of a link, one at a time, beside the result that they explain.

import { showPinned, viewToPin } from "./link_notes.js";
import { find, make, on, pageData, showNotice, thisBrowser } from "./page.js";

const key = `notes.${pageData.link?.id ?? "new"}`;
let notes;
let index;
let most;

/** Undefined while the writer is closed, and then a link keeps the notes that it has. */
export const writtenNotes = () => (find("#note-writer") ? notes.filter(({ title, text }) => title || text) : undefined);

const blankNote = () => ({ title: "", text: "", view: viewToPin() });

function describe({ tab, stage, step, follow, lines }) {
  const place = tab === "passes" && stage ? stage : (find(`#tab-${CSS.escape(tab)}`)?.textContent ?? tab);
  const followed = follow && `following ${typeof follow === "number" ? "line " : ""}${follow}`;
  const parts = [place, tab === "passes" && step && `step ${step}`, followed, lines && `lines ${lines.join("–")}`];
  return parts.filter(Boolean).join(", ");
}

function dot(note, position) {
  const button = make("button", { type: "button", textContent: position + 1, title: note.title });
  button.ariaLabel = `Note ${position + 1}`;
  button.ariaCurrent = position === index ? "step" : null;
  button.dataset.note = position;
  return button;
}

function edit(position) {
  index = position;
  thisBrowser.set(key, notes);
  find("#note-title").value = notes[index].title;
  find("#note-text").value = notes[index].text;
  find("#note-view").textContent = describe(notes[index].view);
  find("#advance-note").hidden = index === 0;
  find("#remove-note").hidden = notes.length === 1;
  find("#add-note").disabled = notes.length >= most;
  find("#note-writer .dots").replaceChildren(...notes.map(dot));
  find("#note-title").focus();
}

on("click", "#write-notes", () => {
  const template = find("#note-writer-template");
  find("#share-dialog").close();
  if (find("#note-writer")) return edit(index);
  most = Number(template.dataset.most);
  notes = thisBrowser.get(key) ?? structuredClone(pageData.link?.notes ?? []);
  if (!notes.some(({ title, text }) => title || text)) notes = [blankNote()];
  find("#workspace").prepend(template.content.cloneNode(true));
  edit(0);
});

on("input", "#note-title, #note-text", () => {
  Object.assign(notes[index], { title: find("#note-title").value, text: find("#note-text").value });
  thisBrowser.set(key, notes);
});
on("click", "[data-note]", (button) => {
  showPinned(notes[button.dataset.note].view);
  edit(Number(button.dataset.note));
});
on("click", "#add-note", () => {
  notes.splice(index + 1, 0, blankNote());
  edit(index + 1);
});
on("click", "#pin-note", () => {
  notes[index].view = viewToPin();
  edit(index);
});
on("click", "#advance-note", () => {
  notes.splice(index - 1, 0, ...notes.splice(index, 1));
  edit(index - 1);
});
on("click", "#remove-note", () => {
  if (notes[index].text && !confirm("Remove this note for good?")) return;
  notes.splice(index, 1);
  edit(Math.max(index - 1, 0));
});
on("click", "#close-notes", () => find("#note-writer").remove());
on("click", "#discard-notes", () => {
  if (!confirm("Discard these notes for good? Links that were made keep theirs.")) return;
  thisBrowser.set(key, null);
  find("#note-writer").remove();
});
on("click", "#share-notes", () => {
  if (find("#share")) find("#share").click();
  else showNotice("The run has not finished yet. Make the link when it has.");
});

// Sharing the result on show, and opening one that was shared.

import { showStored } from "./job.js";
import { showPinned, startNotes, viewToPin } from "./link_notes.js";
import { writtenNotes } from "./note_writer.js";
import { setInputs, showChips } from "./options.js";
import { find, findAll, loadInto, on, pageData, showNotice } from "./page.js";
import { currentProgram, openProgram } from "./program.js";

const { link } = pageData;
const dialog = find("#share-dialog");
const name = `link-${link?.id}`;

document.addEventListener("htmx:configRequest", ({ detail }) => {
  if (detail.elt.id !== "share") return;
  const notes = writtenNotes();
  detail.formData.set("view", JSON.stringify(notes?.[0]?.view ?? viewToPin()));
  if (notes) detail.formData.set("notes", JSON.stringify(notes));
});

dialog.addEventListener("htmx:afterSettle", () => {
  dialog.showModal();
  find("#share-url").select();
});
on("click", ".copyable input", (input) => input.select());

/** Puts the page's link in the editor, and shows its frozen result as its sender saw it. */
export async function openLink() {
  const { id, source, options, weights, inputs, view, result } = link;
  const isHere = findAll("[name=device] option").some((option) => option.value === options.device);
  find("#picker").prepend(new Option(`Link ${id}`, name));
  openProgram({ name, title: `Link ${id}`, source, weights, options: { ...options, device: isHere ? options.device : null } });
  if (link.notes.length) startNotes();
  else showPinned(view);
  const hasInputs = !inputs || (await fetchInputs(inputs));
  await showStored(result);
  if (!hasInputs) showNotice("The link's inputs could not be fetched, so a new run would use seeded ones. Reload the page.");
}

async function fetchInputs(url) {
  const answer = await fetch(url).catch(() => null);
  if (!answer?.ok) return false;
  setInputs(new File([await answer.blob()], "of the link"));
  showChips();
  return true;
}

/** Once the editor holds another program, the page is no longer the link's. Back returns to it: see history.js. */
function leaveIfForked() {
  if (currentProgram().name === name || find("#shared").hidden) return;
  find("#shared").hidden = true;
  find(`#picker [value="${name}"]`).remove();
}

function compareWithLink() {
  const { id, state } = find("#job").dataset;
  const differences = find("#differences");
  find("#back-to-link").hidden = id === link.id;
  differences.replaceChildren();
  if (state !== "done" || !id || id === link.id || find("#shared").hidden) return;
  const url = `/compare/summary?${new URLSearchParams({ left: link.id, right: id })}`;
  loadInto(differences, url);
}

if (link) {
  document.addEventListener("program-changed", leaveIfForked);
  find("#status").addEventListener("htmx:afterSettle", compareWithLink);
}

// Sharing the result on show, and opening one that was shared.

import { showStored } from "./job.js";
import { setInputs, showChips } from "./options.js";
import { find, findAll, on, pageData, showNotice } from "./page.js";
import { currentProgram, editors, openProgram } from "./program.js";
import { currentView, showView } from "./view.js";

const { link } = pageData;
const dialog = find("#share-dialog");
const name = `link-${link?.id}`;

document.addEventListener("htmx:configRequest", ({ detail }) => {
  if (detail.elt.id !== "share") return;
  const isEdited = find("#results").classList.contains("edited"); // then lines count in another text than the job's
  const view = { ...currentView(), lines: isEdited ? null : editors.source.selectedLines };
  detail.formData.set("view", JSON.stringify(view));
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
  showView(view);
  if (view.lines) editors.source.selectLines(...view.lines);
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

/** Once the editor holds another program, a reload should bring back that one, and not the link. */
function leaveIfForked() {
  if (currentProgram().name === name || find("#shared").hidden) return;
  find("#shared").hidden = true;
  find(`#picker [value="${name}"]`).remove();
  history.replaceState(null, "", find(".brand").href);
}

function compareWithLink() {
  const { id, state } = find("#job").dataset;
  const differences = find("#differences");
  find("#back-to-link").hidden = id === link.id;
  differences.replaceChildren();
  if (state !== "done" || !id || id === link.id || find("#shared").hidden) return;
  const url = `/compare/summary?${new URLSearchParams({ left: link.id, right: id })}`;
  htmx.ajax("GET", url, { source: differences, target: differences }).catch(() => {
    // job.js tells the user of every request that fails.
  });
}

if (link) {
  document.addEventListener("program-changed", leaveIfForked);
  find("#status").addEventListener("htmx:afterSettle", compareWithLink);
}

// Files that are dropped or picked, and the Relax text that a model comes back as.

import { setInputs } from "./options.js";
import { find, on, pageData, showNotice } from "./page.js";
import { changeOptions, openFile, showAsRelax } from "./program.js";

const isInputs = (file) => /\.np[yz]$/i.test(file.name);
const isRecords = (file) => /\.jsonl$/i.test(file.name);

/** The server decodes it, as it does for every other way in. Null if the file is not text. */
async function textOf(file) {
  const body = new FormData();
  body.set("file", new Blob([await file.arrayBuffer()]));
  const answer = await fetch("/text", { method: "POST", body });
  if (!answer.ok) throw new TypeError(answer.statusText);
  return answer.status === 204 ? null : answer.text();
}

/** A zip whose first entry is a link's manifest. */
const isRepro = async (file) => (await file.slice(30, 48).text()) === "lowerlab-link.json";

/** Stores the file's link on this server, and goes to it. */
async function openRepro(file) {
  const body = new FormData();
  body.set("file", file);
  const request = fetch("/api/v1/links", { method: "POST", body }).then((answer) => answer.json());
  const { id, error } = await request.catch(() => ({ error: "The server cannot be reached." }));
  if (id) location.assign(`/s/${id}`);
  else showNotice(`\`${file.name}\` was not opened. ${error}`);
}

/** Runs the program with a file of tuning records. The compiler judges its lines. */
export async function openRecords(file) {
  const limit = pageData.maxRecordsBytes;
  const records = file.size > limit ? "" : await textOf(file).catch(() => "");
  if (records) changeOptions({ records });
  else showNotice(`\`${file.name}\` is empty, unreadable, or over the ${limit / 1e6} MB that records may take.`);
}

async function take(files) {
  const [inputs, records] = [files.filter(isInputs), files.filter(isRecords)];
  const programs = files.filter((file) => !isInputs(file) && !isRecords(file));
  if (programs.length > 1 || inputs.length > 1 || records.length > 1) {
    showNotice("Open one model or program at a time, with at most one file of inputs and one of tuning records.");
    return;
  }
  try {
    if (programs.length && (await isRepro(programs[0]))) return await openRepro(programs[0]);
    const isLarge = programs[0]?.size > pageData.maxSourceBytes; // it is uploaded as it is, and may be a model
    if (programs.length) openFile(programs[0], isLarge ? null : await textOf(programs[0]));
  } catch (error) {
    const why = error instanceof DOMException ? "It has to be a file, not a folder." : "The server did not take it.";
    showNotice(`\`${programs[0].name}\` cannot be read. ${why}`);
    return;
  }
  if (inputs.length) setInputs(inputs[0]);
  if (records.length) await openRecords(records[0]);
  else changeOptions({});
}

/** What the model of the job on show was translated into, if it has one. */
export function importedModel() {
  const element = find("#imported");
  if (!element || element.dataset.job !== find("#job")?.dataset.id) return null;
  const { constants, weights } = element.dataset;
  const source = element.querySelector("template").content.textContent;
  return { source, weights: constants ? { digest: constants, label: weights } : undefined };
}

/** Puts that text in the editor. The ONNX text that it replaces stays in the list of programs. */
export function editAsRelax() {
  const model = importedModel();
  if (!model || find("#model").hidden) return;
  showAsRelax(model);
  document.dispatchEvent(new Event("model-shown"));
}

on("click", "#edit-as-relax", editAsRelax);
on("click", "#open", () => find("#file").click());
on("change", "#file", async (picker) => {
  if (picker.files.length) await take([...picker.files]);
  picker.value = ""; // so that picking the same file again is a change
});

// Captured, since the editor would otherwise paste a dropped file as text.
const overlay = find("#drop-overlay");
for (const type of ["dragenter", "dragover", "dragleave", "drop"]) {
  const handle = (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    event.stopPropagation();
    overlay.hidden = type === "drop" || (type === "dragleave" && event.target === overlay);
    if (type === "drop") take([...event.dataTransfer.files]);
  };
  document.addEventListener(type, handle, { capture: true });
}

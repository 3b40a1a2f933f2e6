// Files that are dropped or picked, and the Relax text that a model comes back as.

import { keepFile } from "./files.js";
import { showModelText } from "./job.js";
import { droppedFiles, isOnnx, withItsData, withPaths } from "./model_files.js";
import { find, on, pageData, showNotice } from "./page.js";
import { changeOptions, openFile } from "./program.js";
import { oversize } from "./refusals.js";

const ZIP_INDEX_BYTES = 2 ** 16; // far more than a repro file's few entries take

const isInputs = (file) => /\.np[yz]$/i.test(file.name);
const isRecords = (file) => /\.jsonl$/i.test(file.name);
const isKernels = (file) => /\.cl$/i.test(file.name);

/** The server decodes it, as it does for every other way in. Null if the file is not text. */
async function textOf(file) {
  const body = new FormData();
  body.set("file", new Blob([await file.arrayBuffer()]));
  const answer = await fetch("/text", { method: "POST", body });
  if (!answer.ok) throw new TypeError(answer.statusText);
  return answer.status === 204 ? null : answer.text();
}

/** A zip lists its entries at its end, and a repro file has a link's manifest among them. */
async function isRepro(file) {
  const [start, end] = await Promise.all([file.slice(0, 4).text(), file.slice(-ZIP_INDEX_BYTES).text()]);
  return start === "PK\x03\x04" && end.includes("lowerlab-link.json");
}

/** Stores the file's link on this server, and goes to it. */
async function openRepro(file) {
  const body = new FormData();
  body.set("file", file);
  const request = fetch("/api/v1/links", { method: "POST", body }).then((answer) => answer.json());
  const { id, error } = await request.catch(() => ({ error: "The server cannot be reached." }));
  if (id) location.assign(`/s/${id}`);
  else showNotice(`\`${file.name}\` was not opened. ${error}`);
}

/** The compiler judges its lines. Empty, with a notice, if there are none to judge. */
async function recordsIn(file) {
  const limit = pageData.maxRecordsBytes;
  const records = file.size > limit ? "" : await textOf(file).catch(() => "");
  if (!records) showNotice(`\`${file.name}\` is empty, unreadable, or over the ${limit / 1e6} MB that records may take.`);
  return records;
}

/** What `openFile` takes. */
async function contentsOf(file) {
  const source = file.size > pageData.maxSourceBytes ? null : await textOf(file); // a large one is sent as it is
  return source === null ? { model: { file: await keepFile(file), text: "" } } : { source };
}

/** Opens the files that are given, and runs the result. If one cannot be taken, nothing on the page changes. */
export async function take({ program, inputs, records, kernels }) {
  try {
    if (program && (await isRepro(program))) return await openRepro(program);
    const refusal = oversize({ source: "", model: program, inputs });
    if (refusal) return showNotice(refusal);
    const changes = records ? { records: await recordsIn(records) } : {};
    if (records && !changes.records) return;
    if (kernels) changes.kernels = kernels.size > pageData.maxSourceBytes ? null : await textOf(kernels);
    if (kernels && !changes.kernels) return showNotice(`\`${kernels.name}\` is empty, too large, or not text.`);
    const parts = inputs ? { inputs: await keepFile(inputs) } : {};
    if (program) openFile(program.name, await contentsOf(program));
    changeOptions(changes, parts);
  } catch (error) {
    const why = error instanceof DOMException ? "It has to be a file, not a folder." : "The server did not take it.";
    showNotice(`\`${(program ?? inputs ?? kernels).name}\` cannot be read. ${why}`);
  }
}

/** With one ONNX model among them, the files of no known kind may be its data. */
async function sortAndTake(entries) {
  const files = entries.map(({ file }) => file).filter(({ name }) => !/^\.(_|DS_Store)/.test(name));
  const [inputs, records, kernels] = [files.filter(isInputs), files.filter(isRecords), files.filter(isKernels)];
  const models = entries.filter(isOnnx);
  const programs = files.filter((file) => !isInputs(file) && !isRecords(file) && !isKernels(file));
  if ([models.length ? models : programs, inputs, records, kernels].some((each) => each.length > 1)) {
    return showNotice("Open one model or program at a time, with at most one file each of inputs, kernels and tuning records.");
  }
  if (!entries.length) return showNotice("That folder is empty.");
  const program = models.length && entries.length > 1 ? await withItsData(models[0], entries) : programs[0];
  return take({ program, inputs: inputs[0], records: records[0], kernels: kernels[0] });
}

const sayUnreadable = () => showNotice("Those files cannot be read. Zip them, and open the zip.");

/** What the model of the job on show was translated into, if it has one. */
export function importedModel() {
  const element = find("#imported");
  if (!element || element.dataset.job !== find("#job")?.dataset.id) return null;
  const { constants, weights } = element.dataset;
  const source = element.querySelector("template").content.textContent;
  return { source, weights: constants ? { digest: constants, label: weights } : undefined };
}

/** For as long as the page offers to put that text in the editor. */
export function editAsRelax() {
  if (importedModel() && !find("#model").hidden) showModelText();
}

/** Calls `handle` with the files that are chosen in a picker. */
export function onPick(selector, handle) {
  on("change", selector, async (picker) => {
    if (picker.files.length) await handle([...picker.files]);
    picker.value = ""; // so that picking the same file again is a change
  });
}

on("click", "#edit-as-relax", editAsRelax);
on("click", "#open", () => find("#file").click());
onPick("#file", (files) => sortAndTake(withPaths(files)).catch(sayUnreadable));
onPick("#inputs", ([inputs]) => take({ inputs }));

// Captured, since the editor would otherwise paste a dropped file as text.
const overlay = find("#drop-overlay");
for (const type of ["dragenter", "dragover", "dragleave", "drop"]) {
  const handle = (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    event.stopPropagation();
    overlay.hidden = type === "drop" || (type === "dragleave" && event.target === overlay);
    if (type === "drop") droppedFiles(event.dataTransfer).then(sortAndTake).catch(sayUnreadable);
  };
  document.addEventListener(type, handle, { capture: true });
}

// The program on the page: its two editors and its options, where it came from, and keeping it safe.

import { discardDraft, findDraft, isDraft, listDrafts, newDraft, saveDraft, startDraft } from "./drafts.js";
import { Editor } from "./editor.js";
import { forgetInputs, keepWeights, keptWeights, readOptions, writeOptions } from "./options.js";
import { find, findAll, pageData, thisBrowser, thisTab } from "./page.js";

let identity; // the name and title of the example or draft on show
let remembered; // the program as this tab last stored it
let upload; // a model's file, which stands for the program until its text has come back

const announce = (type) => document.dispatchEvent(new Event(type));
const callbacks = { onEdit: edited, onFix: changeOptions };

export const editors = {
  source: new Editor(find("#source-editor"), {
    ...callbacks,
    label: "Program",
    namespaces: ["T", "R", "I"],
    placeholder: "Paste a program, or drop a model",
  }),
  schedule: new Editor(find("#schedule-editor"), {
    ...callbacks,
    label: "Schedule",
    namespaces: ["sch"],
    placeholder: 'i, j = sch.get_loops(sch.get_block("C"))',
  }),
};

export function currentProgram() {
  const options = { ...readOptions(), schedule: editors.schedule.text };
  return { ...identity, source: editors.source.text, options, weights: keptWeights() };
}

export const pendingUpload = () => upload;

export const findProgram = (name) => pageData.examples.find((example) => example.name === name) ?? findDraft(name);

/** The program that the URL names; or what this tab had before a reload; or the last of any tab; or the first example. */
export function startingProgram(name) {
  const before = thisTab.get("program");
  const named = name === before?.name ? before : findProgram(name);
  const last = named ?? before ?? findProgram(thisBrowser.get("last-program"));
  if (!last) return pageData.examples[0];
  if (isDraft(last)) return findDraft(last.name) ?? last;
  const example = findProgram(last.name);
  if (!example) return pageData.examples[0]; // it was a link
  return { ...example, options: { ...last.options, schedule: example.options.schedule } };
}

export function openProgram({ name, title, source, options, weights }) {
  if (upload && identity.name !== name) discardDraft(identity.name); // it never got a text
  upload = undefined;
  identity = { name, title };
  keepWeights(weights);
  editors.source.open(source);
  openSchedule(options.schedule ?? "");
  forgetInputs();
  writeOptions(options);
  remembered = { source, options };
  remember();
  showIdentity();
}

/** Start a draft from a file. With no `text` it is a model, which the server has to read. */
export function openFile(file, text) {
  const { target, device } = readOptions();
  openProgram({ ...newDraft(file.name), source: text ?? "", options: { target, device } });
  if (text === null) upload = file;
}

export function showAsRelax({ source, weights }) {
  if (upload) replaceText(source, weights); // an upload has its draft already
  else deriveProgram(source, "as Relax", weights);
}

/** Start a draft from a text that the compiler made of this program. The options and the inputs stay. */
export function deriveProgram(source, title, weights) {
  identity = newDraft(`${identity.title}, ${title}`);
  replaceText(source, weights);
}

function replaceText(source, weights) {
  upload = undefined;
  editors.source.open(source);
  keepWeights(weights);
  remember();
  showIdentity();
}

/** Lay `changes` over the options, and run again. */
export function changeOptions(changes) {
  writeOptions({ ...readOptions(), ...changes });
  if ("schedule" in changes && changes.schedule !== editors.schedule.text) {
    identity = startDraft(identity); // the user's own schedule stays in the draft that they wrote it in
    openSchedule(changes.schedule ?? "");
  }
  remember();
  showIdentity();
  announce("options-changed");
}

export function discardProgram() {
  discardDraft(identity.name);
  openProgram(pageData.examples[0]);
}

function edited() {
  const { name } = identity;
  upload = undefined;
  if (!isDraft(identity)) identity = startDraft(identity);
  remember();
  if (identity.name !== name) showIdentity();
  announce("text-edited");
}

function remember() {
  const stored = findDraft(identity.name) ?? remembered;
  const editedInAnotherTab =
    stored.source !== remembered.source || stored.options.schedule !== remembered.options.schedule;
  if (editedInAnotherTab) identity = startDraft(identity);

  remembered = currentProgram();
  if (isDraft(remembered)) saveDraft(remembered);
  thisTab.set("program", remembered);
  thisBrowser.set("last-program", remembered.name);
}

function openSchedule(text) {
  editors.schedule.open(text);
  find("#schedule-pane").open = text !== "";
}

function showIdentity() {
  listDrafts();
  find("#picker").value = identity.name;
  const about = isDraft(identity) ? "draft" : identity.name;
  for (const paragraph of findAll("[data-about]")) paragraph.hidden = paragraph.dataset.about !== about;
  announce("program-changed");
}

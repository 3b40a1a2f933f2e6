// The options form, as the JSON object that the API takes. The server judges the values.

import { find, make, pageData } from "./page.js";

const form = find("#options");
const controls = [...form.elements].filter((control) => control.name);
let disabledPasses = [];
let records = ""; // the text of the tuning records in use
let weights; // { digest, label } of those that the server keeps for the text in the editor

/** Only what differs from a blank form, so that the server's defaults apply. */
export function readOptions() {
  const values = controls.map((control) => [
    control.name,
    control.type === "checkbox" ? control.checked : control.value.trim(),
  ]);
  values.push(["records", records]);
  return { ...Object.fromEntries(values.filter(([, value]) => value)), disable_pass: disabledPasses };
}

export function writeOptions(options) {
  for (const control of controls) {
    const value = options[control.name] ?? (control.closest("#more") ? "" : pageData.defaults[control.name]);
    if (control.type === "checkbox") control.checked = value;
    else setText(control, asText(control.name, value));
  }
  disabledPasses = options.disable_pass ?? [];
  records = options.records ?? "";
  showChips();
}

export const uploadedInputs = () => find("#inputs").files[0];

export function setInputs(file) {
  const transfer = new DataTransfer();
  transfer.items.add(file);
  find("#inputs").files = transfer.files;
}

export const keptWeights = () => weights;

export function keepWeights(kept) {
  weights = kept;
  showChips();
}

export function forgetInputs() {
  find("#inputs").value = "";
}

export function switchPass(name, running) {
  const others = disabledPasses.filter((other) => other !== name);
  return { disable_pass: running ? others : [...others, name] };
}

/** Options with no control in sight are shown as chips, so that none is in force unseen. */
export function showChips() {
  const chips = disabledPasses.map((name) =>
    chip(`${name} off`, `Turn ${name} on`, { setOptions: JSON.stringify(switchPass(name, true)) }),
  );
  const inForce = readOptions();
  for (const control of controls.filter((each) => each.closest("#more") && inForce[each.name])) {
    const label = control.labels[0].firstChild.textContent.trim().toLowerCase();
    const text = control.dataset.chip ?? `${label} ${control.value}`;
    chips.push(chip(text, "Clear this", { setOptions: JSON.stringify({ [control.name]: null }) }));
  }
  if (records) chips.unshift(chip("tuning records", "Go back to the default schedules", { forgetRecords: "" }));
  if (weights) chips.unshift(chip(`weights ${weights.label}`, "Run on stand-in values instead", { forgetWeights: "" }));
  if (uploadedInputs()) chips.push(chip(`inputs ${uploadedInputs().name}`, "Remove the inputs", { forgetInputs: "" }));
  find("#chips").replaceChildren(...chips);
}

function chip(text, action, dataset) {
  const button = make("button", { type: "button", className: "chip", textContent: text, title: action });
  button.ariaLabel = `${text}. ${action}`;
  Object.assign(button.dataset, dataset);
  const item = make("li");
  item.append(button);
  return item;
}

function asText(name, value) {
  if (name === "profile" && value === "device") return "";
  if (name === "call_type" && value === "unpacked") return "";
  if (value === null || typeof value !== "object") return String(value ?? "");
  return Object.entries(value)
    .map(([dimension, size]) => `${dimension}=${size}`)
    .join(", ");
}

function setText(control, text) {
  // A fix or an old draft may name a target or a device that the list lacks.
  if (control.options && ![...control.options].some((option) => option.value === text)) control.add(new Option(text));
  control.value = text;
}

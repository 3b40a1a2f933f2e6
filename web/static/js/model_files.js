// An ONNX model that comes with other files, or in a folder. Each file is held as { path, file }.

import { pageData } from "./page.js";
import { zipOf } from "./zip.js";

const MOST_FILES = 10_000;
const KEY = new TextEncoder().encode("\x08location\x12");

export const isOnnx = ({ file }) => /\.onnx$/i.test(file.name) && !file.name.startsWith("._");
export const withPaths = (files) => files.map((file) => ({ path: file.webkitRelativePath || file.name, file }));

/** What was dropped, and what is in any folder of it. It must be called during the event. */
export async function droppedFiles({ items, files }) {
  const waiting = [...items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  if (!waiting.some((entry) => entry.isDirectory)) return withPaths([...files]);
  const ask = (owner, method) => new Promise((resolve, reject) => owner[method](resolve, reject));
  const found = [];
  while (waiting.length && found.length < MOST_FILES) {
    const entry = waiting.shift();
    if (entry.isFile) found.push({ path: entry.fullPath.slice(1), file: await ask(entry, "file") });
    else for (let reader = entry.createReader(), some; (some = await ask(reader, "readEntries")).length; ) waiting.push(...some);
  }
  return found;
}

/** In protobuf, a location follows its key, and starts with its length in one or two bytes of seven bits each. */
function locationsIn(bytes) {
  const found = new Set();
  for (let at = bytes.indexOf(KEY[0]); at >= 0; at = bytes.indexOf(KEY[0], at + 1)) {
    if (!KEY.every((byte, index) => bytes[at + index] === byte)) continue;
    const [low, high] = bytes.subarray(at + KEY.length);
    const [start, length] = low < 0x80 ? [at + KEY.length + 1, low] : [at + KEY.length + 2, low - 0x80 + high * 0x80];
    const steps = new TextDecoder().decode(bytes.subarray(start, start + length)).normalize().split(/[/\\]/);
    found.add(steps.filter((step) => step && step !== ".").join("/"));
  }
  return found;
}

/** The model, zipped with the files that it names. The rest of a folder never leaves the browser. */
export async function withItsData(model, others) {
  if (model.file.size > pageData.maxModelBytes) return model.file;
  const folder = model.path.slice(0, model.path.lastIndexOf("/") + 1);
  const locations = locationsIn(new Uint8Array(await model.file.arrayBuffer()));
  const beside = others
    .filter(({ path }) => path.startsWith(folder))
    .map(({ path, file }) => ({ path: path.slice(folder.length), file }))
    .filter(({ path }) => locations.has(path.normalize()))
    .sort((one, other) => (one.path < other.path ? -1 : 1));
  return beside.length ? zipOf([{ path: "model.onnx", file: model.file }, ...beside], model.file.name) : model.file;
}

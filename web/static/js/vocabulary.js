// Completion and hover help for dotted names, such as `T.axis.spatial`. scripts/vocabulary.py writes the list.

import * as cm from "../vendor/codemirror.js";
import { make, prose } from "./page.js";

const NOT_CODE = new Set(["Comment", "String", "FormatString"]);
let loading;

/** Fetched when it is first needed. Without it the editor just offers nothing, and asks again next time. */
function vocabulary() {
  loading ??= fetch(new URL("../vocabulary.json", import.meta.url))
    .then((response) => response.json())
    .then((entries) => new Map(Object.entries(entries)))
    .catch(() => {
      loading = undefined;
      return new Map();
    });
  return loading;
}

/** The dotted name that ends at `end`, if it is Python code and starts with one of the `roots`. */
function nameBefore(state, end, roots) {
  const name = /[\w.]*$/.exec(state.sliceDoc(Math.max(end - 80, 0), end))[0];
  if (!roots.some((root) => name.startsWith(`${root}.`)) || !cm.pythonLanguage.isActiveAt(state, end)) return null;
  return NOT_CODE.has(cm.syntaxTree(state).resolveInner(end, -1).name) ? null : name;
}

function card(name, { signature, help, example }) {
  const element = make("div", { className: "name-help" });
  const heading = make("code", { className: "signature" });
  heading.append(make("b", { textContent: name }), signature);
  element.append(heading, prose(help));
  if (example) element.append(make("code", { className: "example", textContent: example }));
  return element;
}

async function complete({ state, pos }, roots) {
  const typed = nameBefore(state, pos, roots);
  if (!typed) return null;
  const owner = typed.slice(0, typed.lastIndexOf(".") + 1);
  // `R.` offers `nn.relu` too, so that `R.relu` finds it.
  const options = [...(await vocabulary())]
    .filter(([name, { hidden }]) => !hidden && name.startsWith(owner))
    .map(([name, entry]) => ({
      label: name.slice(owner.length),
      detail: entry.signature,
      info: () => card(name, entry),
    }));
  return { from: pos - typed.length + owner.length, options, validFor: /^\w*$/ };
}

async function explain({ state }, position, roots) {
  // Pointing at the `T` of `T.grid` explains the whole name.
  const end = position + /^[\w.]*/.exec(state.sliceDoc(position, position + 80))[0].length;
  const name = nameBefore(state, end, roots);
  const entry = name && (await vocabulary()).get(name.replace(/^(T\.\w+\d)x\d+$/, "$1")); // a vector, by its elements
  if (!entry) return null;
  const lanes = /\dx(\d+)$/.exec(name)?.[1];
  const shown = lanes ? { ...entry, help: `A vector of ${lanes} lanes. Each lane: ${entry.help}` } : entry;
  return { pos: end - name.length, end, above: true, create: () => ({ dom: card(name, shown) }) };
}

/** A list that scrolls must be able to take the focus. CodeMirror has no option for that. */
const focusableList = cm.EditorView.updateListener.of(({ view }) => {
  view.dom.querySelector(".cm-tooltip-autocomplete > ul")?.setAttribute("tabindex", "0");
});

/** The extension for an editor whose names start with these `roots`. */
export function nameHelp(roots) {
  return [
    // Nothing is chosen until an arrow key chooses it, so Enter and Tab keep their meaning for one who just types.
    cm.autocompletion({
      override: [(context) => complete(context, roots)],
      selectOnOpen: false,
      icons: false,
      interactionDelay: 0,
      maxRenderedOptions: 250,
    }),
    focusableList,
    cm.keymap.of([{ key: "Tab", run: cm.acceptCompletion }]),
    cm.hoverTooltip((view, position) => explain(view, position, roots), { hideOnChange: true }),
  ];
}

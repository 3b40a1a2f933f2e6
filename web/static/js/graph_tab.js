// The Graph tab: it loads the drawing code when there is a graph to draw, and leads from a box to its code.

import { importWhile } from "./failures.js";
import { choose, followBack } from "./follow.js";
import { selectTab } from "./tabs.js";
import { find, loadInto, on } from "./page.js";

find("#panel-graph").addEventListener("htmx:afterSettle", async () => {
  const svg = find("#graph:empty");
  if (!svg) return;
  const script = await importWhile(() => svg.isConnected, "./graph.js");
  if (svg.isConnected && !svg.firstChild) script.drawGraph(svg);
});

function showCode({ dataset: { language, code } }) {
  const [tab, panel] = [find(`#tab-${language}`), find(`#panel-${language}`)];
  panel.replaceChildren(); // or else showing the tab would fetch the source a second time
  selectTab(tab);
  panel.focus();
  loadInto(panel, code);
}

/** A box, a row of one, a bar or a point: each opens its code if it has any, and follows its node or its line. */
function activate(_, { target }) {
  const [node, code] = [target.closest("[data-node]"), target.closest("[data-code]")];
  if (node) choose(JSON.parse(node.dataset.node));
  else if (code.dataset.origin) followBack(code);
  if (code) showCode(code);
}

on("click", "[data-code], [data-node]", activate);
on("keydown", "[data-code]", (box, event) => {
  if (event.key === "Enter" && !event.ctrlKey && !event.metaKey) activate(box, event); // Ctrl+Enter runs
});

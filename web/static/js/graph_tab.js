// The Graph tab: it loads the drawing code when there is a graph to draw, and leads from a box to its code.

import { follow, markAgain } from "./follow.js";
import { selectTab } from "./tabs.js";
import { find, loadInto, on } from "./page.js";

find("#panel-graph").addEventListener("htmx:afterSettle", async () => {
  const svg = find("#graph:empty");
  if (!svg) return;
  const { drawGraph } = await import("./graph.js");
  if (svg.isConnected && !svg.firstChild) drawGraph(svg);
  markAgain();
});

function showCode({ dataset: { language, code } }) {
  const [tab, panel] = [find(`#tab-${language}`), find(`#panel-${language}`)];
  panel.replaceChildren(); // or else showing the tab would fetch the source a second time
  selectTab(tab);
  panel.focus();
  loadInto(panel, code);
}

/** A box, a row of one, a bar or a point: each follows what it stands for, and opens its code if it has any. */
function choose(_, { target }) {
  const [node, code] = [target.closest("[data-node]"), target.closest("[data-code]")];
  const line = code && new URL(code.dataset.code, location).searchParams.get("line");
  if (node) follow(JSON.parse(node.dataset.node));
  else if (line) follow(Number(line));
  if (code) showCode(code);
}

on("click", "[data-code], [data-node]", choose);
on("keydown", "[data-code]", (box, event) => event.key === "Enter" && choose(box, event));

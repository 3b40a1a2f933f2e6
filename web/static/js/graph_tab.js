// The Graph tab: it loads the drawing code when there is a graph to draw, and leads from a box to its code.

import { selectTab } from "./furniture.js";
import { find, on } from "./page.js";

find("#panel-graph").addEventListener("htmx:afterSettle", async () => {
  const svg = find("#graph:empty");
  if (!svg) return;
  const { drawGraph } = await import("./graph.js");
  if (svg.isConnected && !svg.firstChild) drawGraph(svg);
});

function showCode({ dataset: { language, code } }) {
  const [tab, panel] = [find(`#tab-${language}`), find(`#panel-${language}`)];
  panel.replaceChildren(); // or else showing the tab would fetch the source a second time
  selectTab(tab);
  panel.focus();
  htmx.ajax("GET", code, { source: panel, target: panel }).catch(() => {
    // job.js tells the user of every request that fails.
  });
}

on("click", "[data-code]", showCode);
on("keydown", "[data-code]", (box, { key }) => key === "Enter" && showCode(box));

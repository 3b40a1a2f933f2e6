// What the Timeline tab's charts cannot do without a script: a readout, zooming about a point, and arrow keys.

import { on } from "./page.js";

function describe(bar) {
  bar.closest("section").querySelector(".readout").textContent = bar.querySelector("title").textContent;
}
on("pointerover", ".charts .span", describe);
on("focusin", ".charts .span", describe);

// The style sheet has widened the plot by now. What was in the middle stays there.
let middle = 0.5;
const scroller = (zoom) => zoom.closest("section").querySelector(".scroller");
for (const type of ["pointerdown", "keydown"]) {
  on(type, ".charts .zoom", (zoom) => {
    const { scrollLeft, clientWidth, scrollWidth } = scroller(zoom);
    middle = (scrollLeft + clientWidth / 2) / scrollWidth;
  });
}
on("change", ".charts .zoom", (zoom) => {
  const box = scroller(zoom);
  box.scrollLeft = middle * box.scrollWidth - box.clientWidth / 2;
});

// A network has hundreds of bars, which is too many to tab through.
on("keydown", ".charts .span", (bar, event) => {
  const bars = [...bar.closest(".chart").querySelectorAll(".span")];
  const top = (each) => each.querySelector("rect").getAttribute("y");
  const row = bars.filter((each) => top(each) === top(bar));
  const at = row.indexOf(bar);
  const next = { ArrowLeft: row[at - 1], ArrowRight: row[at + 1], Home: bars[0], End: bars.at(-1) }[event.key];
  if (!next) return;
  event.preventDefault();
  next.focus();
});

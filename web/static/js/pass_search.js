// Finds passes by name, the folded ones too. The filter outlives the job, like the choice of pass.

import { selectTab } from "./tabs.js";
import { find, findAll, onShortcut } from "./page.js";
import { choosePass, makeListTabbable } from "./passes.js";

const [pane, field, list] = [find("#pass-pane"), find("#pass-search"), find("#pass-list")];

const words = () => field.value.toLowerCase().match(/\S+/g) ?? [];
const nameOf = (pass) => pass.querySelector(".name").textContent.toLowerCase();
const matches = () => findAll(".pass:not([hidden])");

function filter() {
  const [passes, wanted] = [findAll(".pass"), words()];
  for (const pass of passes) pass.hidden = !wanted.every((word) => nameOf(pass).includes(word));
  pane.classList.toggle("filtered", wanted.length > 0);
  const count = matches().length;
  const verdict = count ? `${count} of ${passes.length} passes` : `No pass has “${field.value.trim()}” in its name.`;
  find("#pass-matches").textContent = wanted.length ? verdict : "";
  makeListTabbable();
}

function open(pass) {
  if (!pass) return;
  choosePass(pass.dataset.key);
  pass.focus();
}

field.addEventListener("input", filter);
document.addEventListener("htmx:oobAfterSwap", ({ detail }) => detail.target === list && filter());

field.addEventListener("keydown", (event) => {
  if (!["Enter", "ArrowDown"].includes(event.key) || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (!words().length) find(".pass[aria-current]")?.focus();
  else open((event.key === "Enter" && matches().find((pass) => nameOf(pass) === words().join(""))) || matches()[0]);
});

pane.addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || !field.value) return;
  event.stopPropagation(); // this Escape is spent, and a followed line stays followed
  field.value = "";
  filter();
  find(".pass[aria-current]")?.focus();
});

onShortcut("/", () => {
  selectTab(find("#tab-passes"));
  field.focus();
  field.select();
});

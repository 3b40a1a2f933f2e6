// The pages of a guide, which are a lesson's steps or a link's notes.

import { find, findAll, on } from "./page.js";

let current = 0;

/** Calls `go` with the index of the page that the reader asks for. */
export function onTurn(go) {
  on("click", "#guide-previous", () => current > 0 && go(current - 1));
  on("click", "#guide-next", () => go(current + 1));
  on("click", "[data-guide-step]", (dot) => go(Number(dot.dataset.guideStep)));
}

/** `action` labels the button that has to be pressed before Next, if there is one. */
export function showPage(index, action = "") {
  current = index;
  const pages = findAll("#guide-text > article");
  const forward = findAll("#guide-reveal, #guide-next, #guide-end");
  const hadFocus = forward.includes(document.activeElement);
  const wanted = action ? "guide-reveal" : index < pages.length - 1 ? "guide-next" : "guide-end";

  pages.forEach((page, position) => (page.hidden = position !== index));
  findAll("[data-guide-step]").forEach((dot, position) => (dot.ariaCurrent = position === index ? "step" : null));
  for (const button of forward) button.hidden = button.id !== wanted;
  find("#guide-reveal").textContent = action;
  find("#guide-previous").ariaDisabled = index === 0;
  find("#guide-count").textContent = `${index + 1} of ${pages.length}`;
  find("#guide-text").scrollTop = 0;
  if (hadFocus) (find(`#${wanted}`) ?? find("#guide-text")).focus({ preventScroll: true });
  find("#guide").scrollIntoView({ block: "nearest" }); // a narrow page scrolls as a whole
  return pages[index];
}

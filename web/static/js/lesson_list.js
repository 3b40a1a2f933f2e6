// Marks the lessons that were finished in this browser.

import { findAll, thisBrowser } from "./page.js";

window.addEventListener("pageshow", () => {
  for (const card of findAll("[data-lesson]")) {
    card.querySelector(".length .tag").hidden = !thisBrowser.get(`finished.${card.dataset.lesson}`);
  }
});

// The menus and the keyboard help.

import { find, on, onShortcut } from "./page.js";

// The More menu

const menu = find("#more");
document.addEventListener("click", (event) => (menu.open &&= menu.contains(event.target)));
menu.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  menu.open = false;
  menu.querySelector("summary").focus();
});

// A narrow screen keeps all the options behind a button.

on("click", "#toggle-options", (button) => (button.ariaExpanded = button.ariaExpanded !== "true"));

// The keyboard help

const showHelp = () => find("#help").showModal();
on("click", "#show-help", showHelp);
onShortcut("?", showHelp);
on("click", "#help", (dialog, { target }) => target === dialog && dialog.close()); // a click on the backdrop

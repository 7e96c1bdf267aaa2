import { h } from "../lib/dom.js";

/** A button that opens a panel. It closes on a choice, on Escape, and on a click elsewhere. */
export const menu = (button, ...body) => h("details.menu", button, h(".panel", body));

const open = () => [...document.querySelectorAll("details.menu[open]")];

addEventListener("click", ({ target }) => {
  for (const each of open()) if (!each.contains(target) || target.closest(".item")) each.open = false;
});

addEventListener("keydown", ({ key }) => {
  for (const each of key === "Escape" ? open() : []) {
    each.open = false;
    each.querySelector("summary").focus();
  }
});

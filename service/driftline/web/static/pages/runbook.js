import { h } from "../lib/dom.js";
import { here, runbookLink } from "../lib/links.js";

/** Its text comes with the page, so it can be read without a token, and while the stores are down. */
export function runbook() {
  const text = h("article.card.prose", document.getElementById("runbook").content.cloneNode(true));
  const entries = [...text.querySelectorAll("h2")];
  entries.find((entry) => entry.id === here().anchor)?.classList.add("chosen");
  const group = (title, rules) => [
    h("h2", title),
    entries
      .filter(({ id }) => id.startsWith("Driftline") === rules)
      .map(({ id }) => h("a", { href: runbookLink(id), "aria-current": id === here().anchor }, id)),
  ];
  const groups = [group("Checks", false), group("Prometheus rules", true)];
  return { title: "Runbook", body: h(".manual", h("nav.contents", { "aria-label": "Entries" }, groups), text) };
}

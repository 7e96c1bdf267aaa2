// Reads a label that was typed, and asks when it may not be what was meant.

import { h } from "../../lib/dom.js";
import { showDialog } from "../../parts/dialog.js";

const MOST_SUGGESTED = 3;
// A name of at least this many letters may be two slips away from what was typed; a shorter one, one slip.
const LONG_NAME = 6;

/** The number, or null. A comma is a decimal comma, unless it could separate thousands. */
export function numberOf(text) {
  const plain = text.trim().replace("−", "-");
  if (/^[+-]?[1-9]\d{0,2},\d{3}$/.test(plain) || !/^[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?$/i.test(plain)) return null;
  const value = Number(plain.replace(",", "."));
  return Number.isFinite(value) ? value : null;
}

/** The known classes that the text is the start of, or is within a slip or two of, nearest first. */
export function nearMisses(text, classes) {
  const bare = (name) => name.toLowerCase().replace(/[\s_-]/g, "");
  const typed = bare(text);
  function distance(name) {
    const known = bare(name);
    if (known === typed || numberOf(name) === (numberOf(text) ?? NaN)) return 0;
    if (known.startsWith(typed)) return 0.5;
    const slips = edits(typed, known);
    const allowed = Math.min(known.length < LONG_NAME ? 1 : 2, Math.max(known.length, typed.length) - 1);
    return slips <= allowed ? slips : Infinity;
  }
  const near = classes.map((name) => [name, distance(name)]).filter(([, far]) => far < Infinity);
  return near.sort((a, b) => a[1] - b[1]).map(([name]) => name);
}

/** How many letters must be added, dropped, changed or swapped with the next to turn one text into the other. */
function edits(a, b) {
  const costs = Array.from({ length: a.length + 1 }, (_, i) => [i]);
  for (let j = 1; j <= b.length; j++) costs[0][j] = j;
  for (let i = 1; i <= a.length; i++)
    for (let j = 1; j <= b.length; j++) {
      const swapped = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      costs[i][j] = Math.min(
        costs[i - 1][j] + 1,
        costs[i][j - 1] + 1,
        costs[i - 1][j - 1] + (a[i - 1] === b[j - 1] ? 0 : 1),
        swapped ? costs[i - 2][j - 2] + 1 : Infinity,
      );
    }
  return costs[a.length][b.length];
}

export function askWhichClass(text, near, label) {
  function choose(name) {
    dialog.close();
    label(name);
  }
  const known = (name, n) =>
    h(`button.button.${n ? "" : "primary"}`, { type: "button", onclick: () => choose(name) }, `Use “${name}”`);
  const dialog = showDialog({
    title: "Did you mean a known class?",
    text: `The model has no class “${text}”. Saving a new class can raise an alert.`,
    body: h(".aside", near.slice(0, MOST_SUGGESTED).map(known)),
    button: h("button.button", { type: "button", onclick: () => choose(text) }, "Save as a new class"),
  });
}

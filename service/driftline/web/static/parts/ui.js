// The pieces that every page is built from.

import { fill, h, prose } from "../lib/dom.js";
import { counted, percent, sentence } from "../lib/format.js";
import { changed, go } from "../lib/links.js";
import { icon } from "./icons.js";

/** A tone is `critical`, `warning`, `ok` or `unknown`. Each has its own shape, so colour is never the only sign. */
export const badge = (tone, text, shape = tone) => h(`span.badge.${tone}`, shape && icon(shape), text);
export const sign = (tone, label) =>
  h(`span.sign.${tone}`, { role: "img", "aria-label": label, title: label }, icon(tone));

export function card({ title, note, aside, kind = "" }, ...body) {
  const head = title && h("header", h("div", h("h2", title), note && h("p.note", note)), aside && h(".aside", aside));
  return h(`section.card.${kind}`, head, body);
}

export function heading({ above, title, beside, below, aside }) {
  return h(
    "header.heading",
    above && h(".above", above),
    h(".title", h(".line", h("h1", { tabindex: -1 }, title), beside), below && h("p.below", below)),
    aside && h(".aside", aside),
  );
}

export const crumbs = (href, parent, current) =>
  h("nav.crumbs", { "aria-label": "Breadcrumb" }, h("a", { href }, parent), icon("next"), h("span", current));
export const tile = (label, value, note, tone = "") =>
  h(`.tile.${tone}`, h("dt", label), h("dd.value", value), note && h("dd.note", note));
export const tiles = (...each) => h("dl.tiles", each);
export const empty = (title, ...text) => h(".empty", h("strong", title), text.length > 0 && h("p", text.map(prose)));
export const notice = (tone, ...text) => h(`.notice.${tone}`, icon(tone), h("p", text.map(prose)));
export const meter = (share, tone = "") =>
  h(`span.meter.${tone}`, h("span", { style: { width: `${100 * Math.min(Math.max(share, 0), 1)}%` } }));
export const gauge = (share, text = percent(share), tone = "") => h("span.gauge", meter(share, tone), text);

/** A column is its title, or `[title, classes]`. */
export function table(columns, rows) {
  const kinds = columns.map((column) => (Array.isArray(column) ? column : [column, ""]));
  const head = h(
    "tr",
    kinds.map(([title, kind]) => h(`th.${kind}`, { scope: "col" }, title)),
  );
  const body = rows.map((cells) =>
    h(
      "tr",
      cells.map((each, at) => h(`td.${kinds[at][1]}`, [each])),
    ),
  );
  return h(".scroll", h("table", h("thead", head), h("tbody", body)));
}

/** Links that choose among views. Each choice is `[text, href, chosen]`. */
export function choices(kind, label, each) {
  return h(
    `nav.${kind}`,
    { "aria-label": label },
    each.map(([text, href, chosen]) => h("a", { href, "aria-current": chosen && "page" }, text)),
  );
}

export function select(label, options, chosen, onchange) {
  const each = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("select", { "aria-label": label, onchange: (event) => onchange(event.target.value) }, each);
}

/** A select that keeps its choice in the address, as this query parameter. */
export const picker = (parameter, options, chosen) =>
  select(sentence(parameter), options, chosen, (value) => go(changed({ [parameter]: value }), { stay: true }));

/** The first of many items, and a button for more. */
export function some(items, step, draw) {
  const box = h("div");
  const show = (count) => {
    const more = h(
      "button.more",
      { onclick: () => show(count + 4 * step).classList.add("opened") },
      `Show more (${counted(items.length - count, "other")})`,
    );
    return fill(box, draw(items.slice(0, count)), count < items.length && more);
  };
  return show(step);
}

export const loading = new Set();

/** Holds a place until its data has come. A part that fails says so, and leaves the rest of the page standing. */
export function later(promise, draw, height = 120) {
  const place = h(".skeleton", { style: { height: `${height}px` }, "aria-busy": true });
  const box = h(".later", place);
  const done = promise
    .then((data) => fill(box, draw(data)))
    .catch((error) => {
      if (error.status === undefined) reportError(error);
      fill(box, notice("warning", `This could not be loaded. ${sentence(error.message)}`));
    })
    .finally(() => loading.delete(done));
  loading.add(done);
  return box;
}

export function toast(text, tone = "ok") {
  const note = h(`.toast.${tone}`, icon(tone), h("span", prose(text)));
  fill(document.querySelector(".toasts"), note);
  setTimeout(() => note.remove(), tone === "ok" ? 4000 : 10_000);
}

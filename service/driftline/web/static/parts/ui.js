// The pieces that every page is built from.

import { fill, h, prose } from "../lib/dom.js";
import { counted, percent, sentence } from "../lib/format.js";
import { alertLink, changed, go } from "../lib/links.js";
import { icon } from "./icons.js";

/** A tone is `critical`, `warning`, `ok` or `unknown`. Each has its own shape, so colour is never the only sign. */
export const badge = (tone, text, shape = tone) => h(`span.badge.${tone}`, shape && icon(shape), text);
export const sign = (tone, label) =>
  h(`span.sign.${tone}`, { role: "img", "aria-label": label, title: label }, icon(tone));

/** A name and, if an alert is about it, a sign that leads to that alert. */
export function flagged(name, alert) {
  const flag = alert && h("a", { href: alertLink(alert.id) }, sign(alert.severity, `Alert: ${alert.headline}`));
  return h("span.flagged", name, flag);
}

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
export const emptyCard = (title, ...text) => card({}, empty(title, ...text));
export const notice = (tone, ...text) => h(`.notice.${tone}`, icon(tone), h("p", text.map(prose)));
export const meter = (share, tone = "") =>
  h(`span.meter.${tone}`, h("span", { style: { width: `${100 * Math.min(Math.max(share, 0), 1)}%` } }));
export const gauge = (share, text = percent(share), tone = "") => h("span.gauge", meter(share, tone), text);

/** A column is its title, or `[title, classes]`. */
export function table(columns, rows) {
  const kinds = columns.map((column) => (Array.isArray(column) ? column : [column, ""]));
  const head = kinds.map(([title, kind]) => h(`th.${kind}`, { scope: "col" }, title));
  const cell = (content, at) => h(`td.${kinds[at][1]}`, [content]);
  const body = rows.map((cells) => h("tr", cells.map(cell)));
  return h(".scroll", h("table", h("thead", h("tr", head)), h("tbody", body)));
}

/** A table of which only the first rows show, until more are asked for. */
export const longTable = (columns, rows, step) => some(rows, step, (first) => table(columns, first));

/** The same for a list whose items `draw` makes. */
export const longList = (items, step, draw) => some(items, step, (first) => h("ul.rows", first.map(draw)));

/** Links that choose among views. Each choice is `[text, href, chosen]`. */
export function choices(kind, label, each) {
  const links = each.map(([text, href, chosen]) => h("a", { href, "aria-current": chosen && "page" }, text));
  return h(`nav.${kind}`, { "aria-label": label }, links);
}

/** Each is `[value, text]`. */
export const optionsOf = (each, chosen) =>
  each.map(([value, text]) => h("option", { value, selected: value === chosen }, text));

export const select = (label, each, chosen, onchange) =>
  h("select", { "aria-label": label, onchange: (event) => onchange(event.target.value) }, optionsOf(each, chosen));

/** A button that opens a panel. It closes on a choice, on Escape, and on a click elsewhere. */
export const menu = (button, ...body) => h("details.menu", button, h(".panel", body));
export const menuItem = (text, onclick) => h("button.item", { onclick }, text);

const openMenus = () => [...document.querySelectorAll("details.menu[open]")];

addEventListener("click", ({ target }) => {
  for (const each of openMenus()) if (!each.contains(target) || target.closest(".item")) each.open = false;
});

addEventListener("keydown", ({ key }) => {
  for (const each of key === "Escape" ? openMenus() : []) {
    each.open = false;
    each.querySelector("summary").focus();
  }
});

/** A select that keeps its choice in the address, as this query parameter. */
export const picker = (parameter, options, chosen) =>
  select(sentence(parameter), options, chosen, (value) => go(changed({ [parameter]: value }), { stay: true }));

/** The first of many items, and a button for more. */
export function some(items, step, draw) {
  const box = h("div");
  const show = (count) => {
    const onclick = () => show(count + 4 * step).classList.add("opened");
    const more = h("button.more", { onclick }, `Show more (${counted(items.length - count, "other")})`);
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

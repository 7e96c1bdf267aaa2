// The pieces that every page is built from.

import { fill, h, prose, svg } from "../lib/dom.js";
import { counted, percent, sentence } from "../lib/format.js";
import { alertLink, setQuery } from "../lib/links.js";

const RING = "M12 3a9 9 0 1 0 0 18a9 9 0 0 0 0-18";
const ICONS = {
  logo: "M4 15h4l3-3 3 3 6-8",
  critical: "M8.3 3h7.4L21 8.3v7.4L15.7 21H8.3L3 15.7V8.3zM12 7.5v5.5M12 16.4v.1",
  warning: "M12 4l9.5 16h-19zM12 10v4.5M12 17.2v.1",
  ok: `${RING}M8 12.3l2.8 2.7 5.2-5.5`,
  unknown: `${RING}M8.5 12h7`,
  check: "M5 12.5l4.5 4.5L19 7.5",
  silence: "M6 17V11a6 6 0 0 1 .8-3M10 5.3A6 6 0 0 1 18 11v2.5M4 17h13M10.5 20.5h3M4 4l16 16",
  event: "M6 21V4M6 5h12l-3 4 3 4H6",
  person: "M12 4a4 4 0 1 0 0 8a4 4 0 0 0 0-8M5 20a7 6 0 0 1 14 0",
  clock: `${RING}M12 7.5V12l3 2`,
  down: "M7 10l5 5 5-5",
  next: "M10 7l5 5-5 5",
  download: "M12 4v11M7.5 11l4.5 4.5 4.5-4.5M5 20h14",
  book: "M12 7c-2-2-5-2-8-2v13c3 0 6 0 8 2 2-2 5-2 8-2V5c-3 0-6 0-8 2v13",
  theme: "M20 14.5A8.5 8.5 0 0 1 9.5 4A8.5 8.5 0 1 0 20 14.5",
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
};

export const icon = (name) =>
  svg(`svg.icon.is-${name}`, { viewBox: "0 0 24 24", "aria-hidden": true }, svg("path", { d: ICONS[name] }));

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
  const middle = h(".title", h(".line", h("h1", { tabindex: -1 }, title), beside), below && h("p.below", below));
  return h("header.heading", above && h(".above", above), middle, aside && h(".aside", aside));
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

export const field = (text, control) => h("label.field", text, control);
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
  select(sentence(parameter), options, chosen, (value) => setQuery({ [parameter]: value }));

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

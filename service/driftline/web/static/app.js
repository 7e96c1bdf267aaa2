// Shows the page that the address names, and keeps it fresh.
//
// A page is a function that gives `{ title, body, every, onkey }`; `every` is the seconds between refreshes.

import { get, Problem, session, signOut } from "./lib/api.js";
import { catalogue } from "./lib/catalogue.js";
import { fill, h } from "./lib/dom.js";
import { dateZones, hour, sentence } from "./lib/format.js";
import { go, here, link, refresh, root } from "./lib/links.js";
import { report } from "./lib/report.js";
import { handling } from "./pages/handling.js";
import { alert, incident } from "./pages/incident.js";
import { incidents } from "./pages/incidents.js";
import { kpi } from "./pages/kpi.js";
import { model } from "./pages/model.js";
import { overview } from "./pages/overview.js";
import { review } from "./pages/review.js";
import { runbook } from "./pages/runbook.js";
import { signIn } from "./pages/sign-in.js";
import { card, choices, empty, icon, loading, notice } from "./parts/ui.js";

const ROUTES = [
  [/^$/, overview],
  [/^models\/([^/]+)$/, model],
  [/^models\/([^/]+)\/review$/, review],
  [/^kpis\/(.+)$/, kpi],
  [/^incidents$/, incidents],
  [/^incidents\/([^/]+)$/, incident],
  [/^alerts\/([^/]+)$/, alert],
  [/^handling$/, handling],
  [/^runbook$/, runbook],
];
const FOCUSABLE = "a, button, summary, select, input";
const BAR_HEIGHT = 52;
const THEME = "driftline-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const { dataset } = document.documentElement;

const main = h("main", { tabindex: -1 });
const stale = h(".stale", { role: "alert" });
const bar = h(".bar-inner");

function drawFrame() {
  if (!report && localStorage.getItem(THEME)) dataset.theme = localStorage.getItem(THEME);
  system.addEventListener("change", refresh);
  const skip = h("button.button.skip", { onclick: () => main.focus() }, "Skip to the content");
  document.body.append(skip, h("header.top", bar), stale, main, h(".toasts", { role: "status" }));
  drawBar();
}

function drawBar() {
  const [part] = here().path.split("/");
  const current = { models: "", kpis: "", alerts: "incidents" }[part] ?? part;
  const paths = report ? ["", "incidents", "runbook"] : ["", "incidents", "handling", "runbook"];
  const links = paths.map((path) => [sentence(path || "overview"), link(path), path === current]);
  const brand = [icon("logo"), h("span", "Driftline"), report && h("span.tag", "Replay")];
  const button = (onclick, label, title, body) =>
    h("button.button.quiet", { onclick, "aria-label": label, title }, body);
  const me = session.token && session.me;
  fill(
    bar,
    h("a.brand", { href: link(""), "aria-label": "Driftline" }, brand),
    choices("places", "Main", links),
    !report && h("a.button.quiet.optional", { href: `${root}docs`, target: "_self" }, "API"),
    button(switchTheme, "Switch between light and dark", "Light or dark", icon("theme")),
    me && button(signOut, "Sign out", `Sign out (${me.role})`, [h("span.optional", me.name), icon("leave")]),
  );
}

/** Choosing the system's own theme goes back to following the system. */
function switchTheme() {
  const usual = system.matches ? "dark" : "light";
  const chosen = (dataset.theme ?? usual) === "dark" ? "light" : "dark";
  if (chosen === usual) delete dataset.theme;
  else dataset.theme = chosen;
  if (!report) localStorage.setItem(THEME, dataset.theme ?? "");
  refresh(); // Charts are drawn in a theme's colours.
}

let [shown, shownAt, turn, timer] = [null, null, 0, null];

let loaded = { at: -Infinity, by: null };

/** The catalogue, and which sources count in days. These hardly ever change, so one answer serves for a minute. */
async function loadShared() {
  if (loaded.by === session.me && Date.now() - loaded.at < 60_000) return;
  const [entries, zones] = await Promise.all([get(["catalogue"]), get(["charts", "dates"])]);
  Object.assign(catalogue, entries);
  Object.assign(dateZones, zones);
  loaded = { at: Date.now(), by: session.me };
}

async function build() {
  const { path } = here();
  const [pattern, page] = ROUTES.find(([each]) => each.test(path)) ?? [];
  if (!page) throw new Problem(404, "There is no such page.");
  if (page !== runbook && !session.token && document.querySelector("meta[name=tokens]")) throw new Problem(401, "");
  if (page !== runbook) session.me ??= report ? { role: "read" } : await get(["me"]);
  if (session.me?.role === "ingest") throw new Problem(401, "This token may send rows, but not read.");
  if (page !== runbook) await loadShared();
  return page(...path.match(pattern).slice(1).map(decodeURIComponent));
}

function failed(error) {
  if (error.status === 401) {
    for (const dialog of document.querySelectorAll("dialog[open]")) dialog.close();
    return signIn(error.message);
  }
  if (error.status === undefined) reportError(error);
  const lasting = error.status >= 400 && error.status < 500 && error.status !== 429;
  const title = { 403: "Not allowed", 404: "Not found" }[error.status] ?? "This page could not be loaded";
  const onward = lasting
    ? h("a.button", { href: link("") }, "Go to the overview")
    : h("button.button", { onclick: refresh }, "Try again");
  const body = card({ kind: "alone" }, empty(title, sentence(error.message)), onward);
  return { title, every: lasting ? 0 : 10, body };
}

/** `stay` keeps the old page until the new one is whole, and then the place in it. `unasked` is a timed refresh. */
async function show({ stay = false, unasked = false } = {}) {
  const mine = ++turn;
  clearTimeout(timer);
  if (!unasked) main.ariaBusy = "true";
  let page, failure;
  try {
    page = await build();
    while (stay && loading.size) await Promise.all(loading);
  } catch (error) {
    failure = error;
  }
  if (mine !== turn) return;
  main.ariaBusy = null;
  if (unasked && !shown.failed && failure && failure.status !== 401) {
    // What is on the screen may be the only record at hand, but it must not pass for the present.
    fill(stale, notice("critical", `This page is as of ${hour(shownAt)}. ${sentence(failure.message)}`));
  } else if (!unasked || !inUse()) {
    put(failure ? { ...failed(failure), failed: true } : page, stay, unasked);
  }
  if (shown.every && !report) timer = setTimeout(tick, 1000 * (failure ? 10 : shown.every));
}

function put(page, stay, unasked) {
  const focused = [...main.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  const [was, first] = [document.activeElement, !shown];
  [shown, shownAt] = [page, Date.now()];
  document.title = `${page.title} · Driftline`;
  fill(stale);
  fill(main, page.body);
  if (!unasked) drawBar();
  const same = main.querySelectorAll(FOCUSABLE)[focused];
  if (!stay) scrollTo(0, 0);
  // Only onto its like, so that a second press of Enter cannot land on some other button.
  if (stay && same && (same.ariaLabel ?? same.textContent) === (was.ariaLabel ?? was.textContent))
    same.focus({ preventScroll: true });
  else if (!unasked) (main.querySelector("[autofocus]") ?? (first ? null : main))?.focus({ preventScroll: true });
  if (!unasked) reveal(page);
  const tab = main.querySelector(".tabs [aria-current]");
  tab?.parentNode.scrollTo(tab.offsetLeft - 100, 0);
}

/** Scrolls to the anchor, which may be in a part that has yet to load. A part beside the list is in view already. */
async function reveal(page) {
  const { anchor } = here();
  while (anchor && !document.getElementById(anchor) && loading.size) await Promise.all(loading);
  const target = page === shown && document.getElementById(anchor);
  if (!target) return;
  const { top } = target.getBoundingClientRect();
  const inView = top > BAR_HEIGHT && top < innerHeight / 2;
  if (!inView || main.querySelector(".manual")) target.scrollIntoView({ block: "start" });
}

/** A refresh would take away what someone has opened, typed or selected. */
function inUse() {
  const typed = [...main.querySelectorAll("input[type=search]")].some((input) => input.value);
  return typed || document.querySelector("dialog[open], .menu[open], .opened") || !getSelection().isCollapsed;
}

function tick() {
  if (document.hidden || inUse()) timer = setTimeout(tick, 1000);
  else show({ stay: true, unasked: true });
}

addEventListener("click", (event) => {
  const href = event.target.closest("a:not([target], [download])")?.getAttribute("href");
  if (!href?.startsWith(root) || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  const samePage = href.slice(root.length).split(/[?#]/)[0] === here().path;
  go(href, { stay: samePage && !event.target.closest(".tabs, .top") });
});
addEventListener("keydown", (event) => !document.querySelector("dialog[open]") && shown?.onkey?.(event));
addEventListener("popstate", () => show());
addEventListener("moved", ({ detail }) => show(detail));

drawFrame();
show();

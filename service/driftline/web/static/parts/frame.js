// What surrounds every page.

import { session, signOut } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { here, link, refresh, root } from "../lib/links.js";
import { report } from "../lib/report.js";
import { icon } from "./icons.js";
import { choices } from "./ui.js";

const THEME = "driftline-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const { dataset } = document.documentElement;

export const main = h("main", { tabindex: -1 });
export const stale = h(".stale", { role: "alert" });
const bar = h(".bar-inner");

export function drawFrame() {
  if (!report && localStorage.getItem(THEME)) dataset.theme = localStorage.getItem(THEME);
  system.addEventListener("change", refresh);
  const skip = h("button.button.skip", { onclick: () => main.focus() }, "Skip to the content");
  document.body.append(skip, h("header.top", bar), stale, main, h(".toasts", { role: "status" }));
  drawBar();
}

export function drawBar() {
  const [part] = here().path.split("/");
  const current = { models: "", kpis: "", alerts: "incidents" }[part] ?? part;
  const places = [
    ["Overview", ""],
    ["Incidents", "incidents"],
    !report && ["Handling", "handling"],
    ["Runbook", "runbook"],
  ].filter(Boolean);
  const links = places.map(([text, path]) => [text, link(path), path === current]);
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

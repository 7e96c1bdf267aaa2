// The choice of a time range, which lives in the address so that it can be shared.

import { h } from "../lib/dom.js";
import { day, fromWallClock, moment, wallClock, zone } from "../lib/format.js";
import { go, range, withRange } from "../lib/links.js";
import { now, report } from "../lib/report.js";
import { field, icon, menu } from "./ui.js";

const RECENT = { "24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days", "90d": "Last 90 days" };
const PRESETS = { ...RECENT, all: "All history" };

/** `shown` is the range that the page came to have, if it has just one. */
export function rangePicker(shown, usual = "Automatic range") {
  const chosen = range();
  const timeZone = shown?.zone;
  const days = shown && `${day(shown.from, timeZone)} – ${day(Date.parse(shown.to) - 1, timeZone)}`;
  const inZone = (text) => `${text} ${zone(shown?.to ?? now(), timeZone)}`;
  const dates = shown && inZone(timeZone ? days : `${moment(shown.from)} – ${moment(shown.to)}`);
  if (report) return dates && h("span.note", dates);
  const fixed = chosen.from || chosen.to;
  const option = (text, last) =>
    h("a.item", { href: withRange({ last }), "aria-current": !fixed && last === chosen.last }, text);
  const edge = (text, name, fallback) => {
    const time = Date.parse(shown?.[name] ?? chosen[name]) || fallback;
    const value = wallClock(time, timeZone).slice(0, 16);
    return field(text, h("input", { type: "datetime-local", name, required: true, value }));
  };

  function onsubmit(event) {
    event.preventDefault();
    const [from, to] = ["from", "to"].map((name) => fromWallClock(event.target.elements[name].value, timeZone)).sort();
    go(withRange({ from, to }), { stay: true });
  }

  const long = shown && Date.parse(shown.to) - Date.parse(shown.from) > 4 * 864e5;
  const short = long ? inZone(days) : dates;
  const preset = !fixed && chosen.last && (PRESETS[chosen.last] ?? `Last ${chosen.last}`);
  const label = (preset && inZone(`${preset},`)) || short || (fixed ? "Chosen range" : usual);
  const fields = [edge("From", "from", now() - 7 * 864e5), edge("To", "to", now())];
  return menu(
    h("summary.button", { "aria-label": "Time range", title: dates }, icon("clock"), label, icon("down")),
    option(usual, undefined),
    Object.entries(PRESETS).map(([last, text]) => option(text, last)),
    h("p.note", "Counted back from the newest data."),
    h("form", { onsubmit }, fields, h("button.button", "Apply")),
  );
}

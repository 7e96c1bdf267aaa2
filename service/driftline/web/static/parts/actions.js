// What people can do about an incident or an alert.

import { isFiring, labelsOf, nameOf, sourceOf } from "../lib/alerts.js";
import { send } from "../lib/api.js";
import { checkName } from "../lib/catalogue.js";
import { h } from "../lib/dom.js";
import { counted, instant, zone, zoned } from "../lib/format.js";
import { actButton, ask, signature } from "./dialog.js";
import { field, notice, optionsOf } from "./ui.js";

const USUAL_LENGTHS = { "1h": "1 hour", "4h": "4 hours", "12h": "12 hours", "1d": "1 day", "7d": "1 week" };
const LENGTHS = { ...USUAL_LENGTHS, length: "Another length…", until: "Until a time…" };
const UNITS = { m: "minutes", h: "hours", d: "days" };
const MOST_LISTED = 6;
const LEARNING = "for about a week, while the new normal is learned";

const choice = (attributes, texts, chosen) => h("select", attributes, optionsOf(Object.entries(texts), chosen));

function list(items) {
  const others = items.length - MOST_LISTED;
  const shown = items.slice(0, MOST_LISTED).map((item) => h("li", item));
  return h("ul.listed", shown, others > 0 && h("li", `and ${others} more`));
}

/** What a silence's matcher covers. */
export function scopeOf(matcher) {
  const { model, kpi, check, subject } = matcher;
  const narrowed = [check ? checkName(check) : "Every check", subject !== kpi && subject, ...labelsOf(matcher)];
  return [model ?? kpi ?? "Every model and KPI", narrowed.filter(Boolean).join(" · ")];
}

export function acknowledge(incident) {
  ask({
    title: "Acknowledge",
    text: "Says that you are working on it, here and in the on-call service that paged you.",
    comment: "Note",
    act: (signed) => send("POST", ["incidents", incident.id, "acknowledge"], signed),
    done: "Acknowledged",
  });
}

/** Each scope is `[text, matchers]`. */
export function silence(scopes) {
  const count = h("input", { type: "number", name: "count", min: 1, value: 30, required: true });
  const until = h("input", { type: "datetime-local", name: "until", required: true });
  const extras = {
    length: h("fieldset.pair", field("Length", count), field("Unit", choice({ name: "unit" }, UNITS))),
    until: h("fieldset", field(`Ends at (${zone(Date.now())})`, until)),
  };
  const reveal = (chosen) => {
    for (const [name, extra] of Object.entries(extras)) extra.hidden = extra.disabled = name !== chosen;
  };
  reveal();
  const texts = scopes.map(([text]) => text);
  ask({
    title: "Silence",
    text: "Messages are held back, and the checks go on. Whatever still fires when the silence ends is sent then.",
    fields: [
      field("What", choice({ name: "scope" }, texts)),
      field("For how long", choice({ name: "length", onchange: ({ target }) => reveal(target.value) }, LENGTHS, "4h")),
      Object.values(extras),
    ],
    async act(signed, form) {
      const duration = form.count ? form.count + form.unit : form.length;
      const end = form.until ? { until: instant(form.until) } : { duration };
      let made;
      for (const matcher of scopes[form.scope][1])
        made = await send("POST", ["silences"], { matcher, ...end, ...signed });
      return `Silenced until ${zoned(made.until)}`;
    },
  });
}

/** Asks first, since a silence may cover more than the incident from which it is ended. */
export function endSilences(silences) {
  ask({
    title: silences.length > 1 ? `End ${silences.length} silences` : "End the silence",
    text: "Whatever still fires is sent now, for all of this:",
    fields: list(silences.map(({ matcher }) => scopeOf(matcher).join(": "))),
    comment: false,
    confirm: "End now",
    async act({ by }) {
      for (const { id } of silences) await send("DELETE", ["silences", id], undefined, { by });
      return "The silence has ended";
    },
  });
}

export function mark(alert, verdict) {
  ask({
    title: verdict === "false" ? "Mark as a false alarm" : "Mark as expected",
    text: `“${nameOf(alert)}”. The check “${checkName(alert.check)}” becomes less eager for ${sourceOf(alert)}. You can see by how much, and undo it, under Handling.`,
    confirm: `Mark ${verdict}`,
    act: (signed) => send("POST", ["alerts", alert.id, "feedback"], { verdict, ...signed }),
    done: `Marked ${verdict}`,
  });
}

/** A button that deletes what is at this path, and then says `done`. */
export const undoButton = (kind, text, path, done) =>
  actButton(kind, text, () => send("DELETE", path, undefined, { by: signature() }), done);

export const unmarkButton = (kind, text, id) =>
  undoButton(kind, text, ["alerts", id, "feedback"], "The mark is undone");

/** `kind` is `models` or `kpis`. */
export function accept(kind, name) {
  ask({
    title: "Accept a new normal",
    text: `What ${name} does now becomes what is expected of it, and its alerts about the change are resolved, in every incident. What changed goes unwatched ${LEARNING}. To accept one change only, or to be able to undo it, do it from its incident.`,
    confirm: "Accept",
    async act(signed) {
      const { resolved } = await send("POST", [kind, name, "accept"], signed);
      return `Accepted, which resolved ${counted(resolved.length, "alert")}`;
    },
  });
}

export function acceptIncident(incident) {
  const firing = incident.alerts.filter(isFiring);
  const watched = (alert) =>
    `${sourceOf(alert)}: ${[checkName(alert.check), alert.model && alert.subject].filter(Boolean).join(", ")}`;
  const staying = firing.filter((alert) => !alert.acceptable);
  ask({
    title: "Accept as the new normal",
    text: "Do this only if the change is intended and will stay. Other incidents go on, and you can undo it here.",
    fields: [
      notice("warning", `These go unwatched ${LEARNING}:`),
      list([...new Set(firing.filter((alert) => alert.acceptable).map(watched))]),
      incident.models.length > 0 &&
        h("p.note", "So do symptoms of this change that show later, a fall in quality included. Limits still hold."),
      incident.kpis.length > 0 && h("p.note", "A KPI still alerts outside both its old level and its new one."),
      staying.length > 0 && [h("p.note", "These cannot become normal, and go on firing:"), list(staying.map(nameOf))],
    ],
    confirm: "Accept",
    act: (signed) => send("POST", ["incidents", incident.id, "accept"], signed),
    done: "Accepted as the new normal",
  });
}

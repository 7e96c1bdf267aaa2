// What people can do about an incident or an alert.

import { send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, zoned } from "../lib/format.js";
import { checkName, headline, sourceOf } from "../lib/words.js";
import { actButton, ask, field, signature } from "./dialog.js";
import { icon } from "./icons.js";

const DURATIONS = { "1h": "1 hour", "4h": "4 hours", "12h": "12 hours", "1d": "1 day", "7d": "1 week" };
const choice = (name, options, chosen) =>
  h(
    "select",
    { name },
    options.map(([value, text], at) => h("option", { value, selected: chosen ? value === chosen : !at }, text)),
  );
export const ownerOf = (alert) => (alert.model == null ? { kpi: alert.subject } : { model: alert.model });
export const matcherOf = (alert) => ({ ...ownerOf(alert), check: alert.check, subject: alert.subject ?? undefined });

/** One press, since whoever was woken should not have to fill in a form. */
export function acknowledgeButton(incident) {
  const act = () => send("POST", ["incidents", incident.id, "acknowledge"], { by: signature() });
  return actButton("button.primary", [icon("check"), "Acknowledge"], act, "Acknowledged");
}

/** Each scope is `[text, matchers]`. */
export function silence(scopes) {
  ask({
    title: "Silence",
    text: "Messages are held back, and the checks go on. Whatever still fires when the silence ends is sent then.",
    fields: [
      field(
        "What",
        choice(
          "scope",
          scopes.map(([text], at) => [at, text]),
        ),
      ),
      field("For how long", choice("duration", Object.entries(DURATIONS), "4h")),
    ],
    confirm: "Silence",
    async act({ scope, duration }, signed) {
      let made;
      for (const matcher of scopes[scope][1]) made = await send("POST", ["silences"], { matcher, duration, ...signed });
      return `Silenced until ${zoned(made.until)}`;
    },
  });
}

export function mark(alert, verdict) {
  ask({
    title: verdict === "false" ? "Mark as a false alarm" : "Mark as expected",
    text: `“${headline(alert)}”. The check “${checkName(alert.check)}” becomes less eager for ${sourceOf(alert)}. You can see by how much, and undo it, under Handling.`,
    confirm: `Mark ${verdict}`,
    async act(_, signed) {
      await send("POST", ["alerts", alert.id, "feedback"], { verdict, ...signed });
      return `Marked ${verdict}`;
    },
  });
}

export const unmarkButton = (kind, text, id) =>
  actButton(
    kind,
    text,
    () => send("DELETE", ["alerts", id, "feedback"], undefined, { by: signature() }),
    "The mark is undone",
  );

/** `kind` is `models` or `kpis`. */
export function accept(kind, name) {
  ask({
    title: "Accept a new normal",
    text: `What ${name} does now becomes what is expected of it, and its alerts about the change are resolved. Do this only if the change is intended and will stay.`,
    confirm: "Accept",
    async act(_, signed) {
      const { resolved } = await send("POST", [kind, name, "accept"], signed);
      return `Accepted, which resolved ${counted(resolved.length, "alert")}`;
    },
  });
}

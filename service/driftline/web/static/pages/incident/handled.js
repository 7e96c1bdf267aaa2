// What people have done about an incident and still holds: who is on it, its silences, and an acceptance.

import { mayOperate } from "../../lib/api.js";
import { h, joined } from "../../lib/dom.js";
import { counted, moment, zoned } from "../../lib/format.js";
import { endSilences, undoButton } from "../../parts/actions.js";
import { icon } from "../../parts/icons.js";
import { card } from "../../parts/ui.js";

export function handledCard(incident) {
  const { state, acknowledgements = [], accepted } = incident;
  const undo = undoButton("button", "Undo", ["incidents", incident.id, "accept"], "The old normal holds again");
  const rows = [
    ...(state === "firing" ? acknowledgements : []).map((each) => signedRow("check", "Acknowledged", each)),
    silenceRow(incident),
    accepted && signedRow("person", "Accepted as the new normal", accepted, undo),
  ].filter(Boolean);
  return rows.length > 0 && card({ kind: "flush.handled" }, h("ul", rows));
}

const row = (shape, title, notes, button) =>
  h("li", icon(shape), h("p", h("b", title), " ", h("span.note", joined(notes))), mayOperate() && button);

const signedRow = (shape, what, { by, at, comment }, button) =>
  row(shape, by ? `${what} by ${by}` : what, [moment(at), comment], button);

function silenceRow({ alerts, silences = [], silenced_until }) {
  const muted = alerts.filter((alert) => alert.silenced);
  if (!muted.length) return null;
  const until = silenced_until ?? silences.map((each) => each.until).sort()[0];
  const what = silenced_until ? "Silenced" : `${counted(muted.length, "alert")} silenced`;
  const notes = new Set(silences.flatMap(({ by, comment }) => [by && `by ${by}`, comment]));
  return row(
    "silence",
    until ? `${what} until ${zoned(until)}` : what,
    silences.length ? [...notes] : ["by a silence that your token may not see or end"],
    silences.length > 0 && h("button.button", { onclick: () => endSilences(silences) }, "End silence"),
  );
}

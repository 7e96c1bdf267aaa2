import { get, seesPart } from "../lib/api.js";
import { changed, here } from "../lib/links.js";
import { paged } from "../parts/dialog.js";
import { incidentList } from "../parts/incident-list.js";
import { card, choices, empty, heading } from "../parts/ui.js";

const STATES = { All: undefined, Firing: "firing", Resolved: "resolved" };

export async function incidents() {
  const { state } = here().query;
  const read = (cursor) => get(["incidents"], { state, limit: 50, cursor });
  const first = await read();
  const states = Object.entries(STATES).map(([text, value]) => [text, changed({ state: value }), value === state]);
  const aside = choices("segments", "State", states);
  const none = { firing: "Nothing is firing", resolved: "No resolved incidents" }[state] ?? "No incidents";
  const hint = "Alerts that have one cause are gathered into an incident, and listed here.";
  const nothing = empty(`${none}${seesPart() ? " in your models" : ""}`, hint);
  const top = heading({ title: "Incidents", below: "Alerts with one cause, newest first", aside });
  const list = first.items.length ? paged(first, read, incidentList, "Show older") : nothing;
  return { title: "Incidents", every: 30, body: [top, card({ kind: "flush" }, list)] };
}

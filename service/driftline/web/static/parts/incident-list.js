import { resolutionOf, sourceOf } from "../lib/alerts.js";
import { h, joined } from "../lib/dom.js";
import { counted, duration, since, zoned } from "../lib/format.js";
import { incidentLink } from "../lib/links.js";
import { badge, sign } from "./ui.js";

export const leadOf = (incident) => incident.alerts.find((alert) => alert.id === incident.lead);
export const mostSevereOf = (incident) => incident.alerts.find((alert) => alert.id === incident.gravest);
export const toneOf = ({ state, severity }) => (state === "firing" ? severity : "ok");
/** Of an incident or an alert. */
export const stateSign = (each) => sign(toneOf(each), each.state === "firing" ? each.severity : "resolved");

export function mostSevereFirst(incidents) {
  const weight = ({ state, severity }) => 2 * (state === "firing") + (severity === "critical");
  return incidents.toSorted((a, b) => weight(b) - weight(a));
}

export function titleOf(incident) {
  const mostSevere = mostSevereOf(incident);
  return mostSevere.model == null ? mostSevere.headline : `${mostSevere.model}: ${mostSevere.headline}`;
}

/** How a resolved incident ended, and after how long. */
export function outcomeOf(incident) {
  const length = duration(Date.parse(incident.resolved_at) - Date.parse(incident.fired_at));
  return `${resolutionOf(mostSevereOf(incident))} after ${length}`;
}

export function handledBadges({ state, acknowledged, acknowledgements, silenced, silenced_until }) {
  const names = [...new Set(acknowledgements.map((each) => each.by).filter(Boolean))].join(", ");
  if (state !== "firing") return null;
  return [
    acknowledged && badge("plain", `Acknowledged${names && ` by ${names}`}`, "check"),
    silenced && badge("plain", `Silenced${silenced_until ? ` until ${zoned(silenced_until)}` : ""}`, "silence"),
  ];
}

export const incidentList = (incidents) => h("ul.rows", incidents.map(row));

function row(incident) {
  const firing = incident.state === "firing";
  const others = [...incident.models, ...incident.kpis].filter((name) => name !== sourceOf(mostSevereOf(incident)));
  const more = others.length > 3 && ` and ${others.length - 3} more`;
  const facts = [
    incident.causes[0] && ["Likeliest cause: ", h("b", incident.causes[0].name)],
    others.length > 0 && ["Also affects ", h("b", others.slice(0, 3).join(", ")), more],
    counted(incident.alerts.length, "alert"),
    !firing && incident.severity === "critical" && "was critical",
  ];
  const title = h("a.whole", { href: incidentLink(incident.id) }, titleOf(incident));
  const state = firing ? `Firing for ${since(incident.fired_at)}` : outcomeOf(incident);
  const what = [h(".line", title, handledBadges(incident)), h("p", incident.summary), h("p.note", joined(facts))];
  const when = [h(`b.${firing ? incident.severity : ""}`, state), h("span.note", zoned(incident.fired_at, incident))];
  return h("li.incident", stateSign(incident), h(".what", what), h(".when", when));
}

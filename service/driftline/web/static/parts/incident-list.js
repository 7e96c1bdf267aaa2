import { h, joined } from "../lib/dom.js";
import { counted, duration, moment, since } from "../lib/format.js";
import { incidentLink } from "../lib/links.js";
import { ENDINGS, headline, sourceOf } from "../lib/words.js";
import { badge, sign } from "./ui.js";

export const leadOf = (incident) => incident.alerts.find((alert) => alert.id === incident.lead);
export const toneOf = ({ state, severity }) => (state === "firing" ? severity : "ok");

export function gravestFirst(incidents) {
  const weight = ({ state, severity }) => 2 * (state === "firing") + (severity === "critical");
  return incidents.toSorted((a, b) => weight(b) - weight(a));
}

export function titleOf(incident) {
  const lead = leadOf(incident);
  return lead.model == null ? headline(lead) : `${lead.model}: ${headline(lead)}`;
}

export function handledBadges({ state, acknowledged, silenced }) {
  return (
    state === "firing" && [
      acknowledged && badge("plain", `Acknowledged${acknowledged.by ? ` by ${acknowledged.by}` : ""}`, "check"),
      silenced && badge("plain", "Silenced", "silence"),
    ]
  );
}

export function incidentList(incidents) {
  return h(
    "ul.rows",
    incidents.map((incident) => {
      const [lead, firing] = [leadOf(incident), incident.state === "firing"];
      const others = [...incident.models, ...incident.kpis].filter((name) => name !== sourceOf(lead));
      const facts = [
        incident.causes[0] && ["Likeliest cause: ", h("b", incident.causes[0].name)],
        others.length > 0 && [
          "Also affects ",
          h("b", others.slice(0, 3).join(", ")),
          others.length > 3 && ` and ${others.length - 3} more`,
        ],
        counted(incident.alerts.length, "alert"),
        !firing && incident.severity === "critical" && "was critical",
      ];
      const length = duration(Date.parse(incident.resolved_at) - Date.parse(incident.fired_at));
      const state = firing
        ? `Firing for ${since(incident.fired_at)}`
        : `${ENDINGS[lead.resolution] ?? "Resolved"} after ${length}`;
      return h(
        "li.incident",
        sign(toneOf(incident), firing ? incident.severity : "resolved"),
        h(
          ".what",
          h(".line", h("a.whole", { href: incidentLink(incident.id) }, titleOf(incident)), handledBadges(incident)),
          h("p", incident.summary),
          h("p.note", joined(facts)),
        ),
        h(".when", h(`b.${firing ? incident.severity : ""}`, state), h("span.note", moment(incident.fired_at))),
      );
    }),
  );
}

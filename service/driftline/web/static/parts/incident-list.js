import { h, joined } from "../lib/dom.js";
import { counted, duration, since, zoned } from "../lib/format.js";
import { incidentLink } from "../lib/links.js";
import { RESOLUTIONS, sourceOf } from "../lib/words.js";
import { badge, sign } from "./ui.js";

export const leadOf = (incident) => incident.alerts.find((alert) => alert.id === incident.lead);
export const mostSevereOf = (incident) => incident.alerts.find((alert) => alert.id === incident.gravest);
export const toneOf = ({ state, severity }) => (state === "firing" ? severity : "ok");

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
  return `${RESOLUTIONS[mostSevereOf(incident).resolution] ?? "Resolved"} after ${length}`;
}

export function handledBadges({ state, acknowledged, acknowledgements, silenced, silenced_until }) {
  const names = [...new Set(acknowledgements.map((each) => each.by).filter(Boolean))].join(", ");
  return (
    state === "firing" && [
      acknowledged && badge("plain", `Acknowledged${names && ` by ${names}`}`, "check"),
      silenced && badge("plain", `Silenced${silenced_until ? ` until ${zoned(silenced_until)}` : ""}`, "silence"),
    ]
  );
}

export function incidentList(incidents) {
  return h(
    "ul.rows",
    incidents.map((incident) => {
      const [mostSevere, firing] = [mostSevereOf(incident), incident.state === "firing"];
      const others = [...incident.models, ...incident.kpis].filter((name) => name !== sourceOf(mostSevere));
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
      const state = firing ? `Firing for ${since(incident.fired_at)}` : outcomeOf(incident);
      return h(
        "li.incident",
        sign(toneOf(incident), firing ? incident.severity : "resolved"),
        h(
          ".what",
          h(".line", h("a.whole", { href: incidentLink(incident.id) }, titleOf(incident)), handledBadges(incident)),
          h("p", incident.summary),
          h("p.note", joined(facts)),
        ),
        h(
          ".when",
          h(`b.${firing ? incident.severity : ""}`, state),
          h("span.note", zoned(incident.fired_at, incident)),
        ),
      );
    }),
  );
}

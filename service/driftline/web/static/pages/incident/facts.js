// An incident in four figures: why, since when, at what cost, and to whom.

import { seesPart } from "../../lib/api.js";
import { h, joined } from "../../lib/dom.js";
import { ago, counted, moment, signed, zoned } from "../../lib/format.js";
import { kpiLink, modelLink } from "../../lib/links.js";
import { report } from "../../lib/report.js";
import { CAUSES } from "../../lib/words.js";
import { tile, tiles } from "../../parts/ui.js";

const MOST_NAMED = 3;

export function facts(found) {
  const [cause] = found.causes;
  const deploy = found.causes.find((each) => each.kind === "event" && each !== cause);
  const affected = [
    ...found.models.map((name) => h("a", { href: modelLink(name) }, name)),
    ...found.kpis.map((name) => h("a", { href: kpiLink(name) }, name)),
  ];
  const others = affected.length - MOST_NAMED;
  return tiles(
    tile(
      "Likeliest cause",
      cause?.name ?? (seesPart() ? "None that you may see" : "None stands out"),
      deploy ? `After “${deploy.name}”` : cause && CAUSES[cause.kind],
    ),
    tile(
      "Began",
      zoned(found.started_at, found),
      found.resolved_at
        ? `Ended ${moment(found.resolved_at, found)}`
        : `${ago(found.started_at)}${report ? ", at the replay's end" : ""}`,
    ),
    impact(found),
    tile(
      seesPart() ? "Affects, of your models" : "Affects",
      [joined(affected.slice(0, MOST_NAMED), ", "), others > 0 && ` and ${others} more`],
      found.owner ? `Owner: ${found.owner}` : "No owner is set",
    ),
  );
}

/** An alert's impact is a total only where the KPI adds up, and its summary says which. */
export const impactKind = (alert) => (/ normal in all\b/.test(alert.summary) ? "in all" : "on average");
export const impactOf = (alert) => signed(+alert.impact.toPrecision(2));

function impact({ alerts, state, kpis }) {
  const costs = alerts.filter((each) => each.impact != null);
  if (!costs.length) {
    const worst = alerts.find((each) => each.severity === "critical");
    const why = seesPart() ? "Your token may not see KPIs" : kpis.length === 0 && "No KPI has alerted with it";
    return tile("Impact", worst ? worst.headline : "Not known", why);
  }
  const line = (alert) => h("div", `${impactOf(alert)} ${alert.subject}`, h("span.note.beside", impactKind(alert)));
  const others = costs.length - MOST_NAMED;
  return tile(
    "Impact",
    costs.slice(0, MOST_NAMED).map(line),
    `Against what was expected${others > 0 ? `; ${counted(others, "more alert")} below` : ""}`,
    state === "firing" ? "critical" : "",
  );
}

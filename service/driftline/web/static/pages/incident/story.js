// Why an incident happened, since when, at what cost, to whom, and in what order.

import { ACTIONS, CAUSES, nameOf, resolutionOf } from "../../lib/alerts.js";
import { seesPart } from "../../lib/api.js";
import { h, joined } from "../../lib/dom.js";
import { ago, counted, moment, sentence, signed, zone, zoned } from "../../lib/format.js";
import { kpiLink, modelLink } from "../../lib/links.js";
import { report } from "../../lib/report.js";
import { card, empty, icon, some, tile, tiles } from "../../parts/ui.js";

const MOST_NAMED = 3;

export function facts(found) {
  const [cause] = found.causes;
  const deploy = found.causes.find((each) => each.kind === "event" && each !== cause);
  const affected = [
    ...found.models.map((name) => h("a", { href: modelLink(name) }, name)),
    ...found.kpis.map((name) => h("a", { href: kpiLink(name) }, name)),
  ];
  const others = affected.length - MOST_NAMED;
  const names = [joined(affected.slice(0, MOST_NAMED), ", "), others > 0 && ` and ${others} more`];
  const owner = found.owner ? `Owner: ${found.owner}` : "No owner is set";
  const noCause = seesPart() ? "None that you may see" : "None stands out";
  const ended = found.resolved_at && `Ended ${moment(found.resolved_at, found)}`;
  const age = `${ago(found.started_at)}${report ? ", at the replay's end" : ""}`;
  return tiles(
    tile("Likeliest cause", cause?.name ?? noCause, deploy ? `After “${deploy.name}”` : cause && CAUSES[cause.kind]),
    tile("Began", zoned(found.started_at, found), ended || age),
    impact(found),
    tile(seesPart() ? "Affects, of your models" : "Affects", names, owner),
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
  const note = `Against what was expected${others > 0 ? `; ${counted(others, "more alert")} below` : ""}`;
  return tile("Impact", costs.slice(0, MOST_NAMED).map(line), note, state === "firing" ? "critical" : "");
}

export function causesCard({ causes, started_at, resolved_at }, { model }) {
  function named({ kind, name }) {
    const href = {
      model: modelLink(name),
      feature:
        model && modelLink(model, { tab: "features", feature: name, last: null, from: started_at, to: resolved_at }),
      version: model && modelLink(model, { tab: "versions" }),
    }[kind];
    return href ? h("a", { href }, name) : h("b", name);
  }

  const each = causes.map((cause) => {
    const detail = h("p.note", cause.kind === "model" ? cause.detail : sentence(cause.detail));
    return h("li", h("div", h(".line", named(cause), h("span.tag", CAUSES[cause.kind])), detail));
  });
  const suspects = seesPart() ? "None that your token may see" : "No slice, feature, version or event";
  const nothing = empty("No cause stands out", `${suspects} accounts for the change.`);
  const note = causes.length > 1 && "Likeliest first";
  return card({ title: "Why", note }, causes.length ? h("ol.causes", each) : nothing);
}

export function timelineCard(incident) {
  const { timeline, alerts, fired_at } = incident;

  function describe({ kind, alert: id, text, by, comment }) {
    const alert = alerts.find((each) => each.id === id);
    if (kind === "event") return ["event", "event", text];
    if (kind === "firing") return [alert.severity, alert.severity, nameOf(alert)];
    if (kind === "resolved") return ["ok", "ok", `${resolutionOf(alert)}: ${nameOf(alert)}`];
    return ["unknown", "person", [ACTIONS[kind] ?? kind, by && ` by ${by}`, comment && h("span.note", comment)]];
  }

  const line = ([tone, shape, text]) => h("p", h(`span.sign.${tone}`, icon(shape)), h("span", text));
  const step = ([time, entries]) => h("li", h("time.note", time), entries.map(describe).map(line));
  const steps = [...Map.groupBy(timeline, (entry) => moment(entry.time, incident))];
  const list = some(steps, 12, (first) => h("ol.timeline", first.map(step)));
  return card({ title: "Timeline", note: `Times in ${zone(fired_at)}` }, list);
}

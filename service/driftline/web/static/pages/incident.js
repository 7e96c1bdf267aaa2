// One incident. Whoever was woken reads from the top: what, how bad, why, since when, and then the evidence.

import { get, mayOperate, session } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { since } from "../lib/format.js";
import { go, here, incidentLink, link, range, runbookLink } from "../lib/links.js";
import { report } from "../lib/report.js";
import { acceptIncident, acknowledge, mark, matcherOf, nameOf, silence } from "../parts/actions.js";
import { icon } from "../parts/icons.js";
import { handledBadges, leadOf, mostSevereOf, outcomeOf, titleOf, toneOf } from "../parts/incident-list.js";
import { badge, crumbs, heading, menu, menuItem } from "../parts/ui.js";
import { alertsCard } from "./incident/alerts.js";
import { evidence, examplesCard } from "./incident/evidence.js";
import { facts } from "./incident/facts.js";
import { handledCard } from "./incident/handled.js";
import { causesCard, timelineCard } from "./incident/story.js";

export async function alert(id) {
  const found = await get(["alerts", id]);
  go(incidentLink(found.incident ?? id, { alert: id }), { replace: true });
}

export async function incident(id) {
  const found = await get(["incidents", id]);
  const [lead, mostSevere, firing] = [leadOf(found), mostSevereOf(found), found.state === "firing"];
  const chosen = found.alerts.find((each) => each.id === here().query.alert) ?? lead;
  const state = firing
    ? `${found.severity === "critical" ? "Critical" : "Warning"}, firing for ${since(found.fired_at)}`
    : outcomeOf(found);
  return {
    title: titleOf(found),
    every: 30,
    body: [
      heading({
        above: [
          crumbs(link("incidents"), "Incidents", found.id),
          h(".line", badge(`${toneOf(found)}.solid`, state, toneOf(found)), handledBadges(found)),
        ],
        title: titleOf(found),
        below: h("span.lede", found.summary),
        aside: buttons(found, mostSevere),
      }),
      handledCard(found),
      facts(found),
      h(
        ".split.story",
        h(".stack", evidence(found, chosen, get(["charts", "incidents", id], range())), alertsCard(found, chosen)),
        h(".stack", causesCard(found, lead), timelineCard(found)),
      ),
      examplesCard(chosen.examples.length ? chosen : lead),
    ],
  };
}

function buttons(found, mostSevere) {
  const runbook = h("a.button", { href: runbookLink(mostSevere.check) }, icon("book"), "Runbook");
  if (!mayOperate())
    return [!report && h("span.note", `The role “${session.me.role}” may not handle incidents`), runbook];
  const firing = found.alerts.filter((each) => each.state === "firing");
  const sources = [...found.models.map((name) => ["model", name]), ...found.kpis.map((name) => ["kpi", name])];
  const these = firing.length > 1 ? `The ${firing.length} alerts that fire in this incident` : "This alert";
  const scopes = [
    [these, firing.map(matcherOf)],
    ...sources.map(([kind, name]) => [`Every alert of ${name}`, [{ [kind]: name }]]),
  ];
  const what = found.alerts.length > 1 ? `“${nameOf(mostSevere)}”` : "it";
  const verdicts = mostSevere.feedback ? [] : ["false", "expected"];
  const more = [
    ...verdicts.map((verdict) => menuItem(`Mark ${what} ${verdict}…`, () => mark(mostSevere, verdict))),
    firing.some((each) => each.acceptable) && menuItem("Accept as the new normal…", () => acceptIncident(found)),
  ].filter(Boolean);
  const emphasis = found.acknowledged ? "" : "primary";
  return [
    firing.length > 0 && [
      h(`button.button.${emphasis}`, { onclick: () => acknowledge(found) }, icon("check"), "Acknowledge"),
      h("button.button", { onclick: () => silence(scopes) }, icon("silence"), "Silence"),
    ],
    runbook,
    more.length > 0 && menu(h("summary.button", "More", icon("down")), more),
  ];
}

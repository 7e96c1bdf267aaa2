// One incident. Whoever was woken reads from the top: what, how bad, why, since when, and then the evidence.

import { ACTIONS, isFiring, labelsOf, matcherOf, nameOf, resolutionOf, sourceOf, wholeScope } from "../lib/alerts.js";
import { get, mayOperate, session } from "../lib/api.js";
import { h, joined } from "../lib/dom.js";
import { counted, moment, since, zoned } from "../lib/format.js";
import { changed, go, here, incidentLink, link, runbookLink } from "../lib/links.js";
import { report } from "../lib/report.js";
import { acceptIncident, acknowledge, endSilences, mark, silence, undoButton, unmarkButton } from "../parts/actions.js";
import { handledBadges, leadOf, mostSevereOf, outcomeOf, stateSign, titleOf, toneOf } from "../parts/incident-list.js";
import { badge, card, crumbs, heading, icon, longList, menu, menuItem } from "../parts/ui.js";
import { evidence, examplesCard } from "./incident/evidence.js";
import { causesCard, facts, timelineCard } from "./incident/story.js";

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
  const badges = h(".line", badge(`${toneOf(found)}.solid`, state, toneOf(found)), handledBadges(found));
  const above = [crumbs(link("incidents"), "Incidents", found.id), badges];
  const shown = h(".stack", evidence(found, chosen), alertsCard(found, chosen));
  const body = [
    heading({ above, title: titleOf(found), below: h("span.lede", found.summary), aside: buttons(found, mostSevere) }),
    handledCard(found),
    facts(found),
    h(".split.story", shown, h(".stack", causesCard(found, lead), timelineCard(found))),
    examplesCard(chosen.examples.length ? chosen : lead),
  ];
  return { title: titleOf(found), every: 30, body };
}

function buttons(found, mostSevere) {
  const runbook = h("a.button", { href: runbookLink(mostSevere.check) }, icon("book"), "Runbook");
  if (!mayOperate())
    return [!report && h("span.note", `The role “${session.me.role}” may not handle incidents`), runbook];
  const firing = found.alerts.filter(isFiring);
  const sources = [...found.models.map((name) => ["model", name]), ...found.kpis.map((name) => ["kpi", name])];
  const these = firing.length > 1 ? `The ${firing.length} alerts that fire in this incident` : "This alert";
  const scopes = [[these, firing.map(matcherOf)], ...sources.map(([kind, name]) => wholeScope(kind, name))];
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

function alertsCard({ alerts }, chosen) {
  function row(alert) {
    const current = { "aria-current": alerts.length > 1 && alert.id === chosen.id };
    return h("li.alert", current, stateSign(alert), description(alert), mayOperate() && actionMenu(alert));
  }
  const note = alerts.length > 1 && "Choose one to see its chart and its rows.";
  return card({ title: counted(alerts.length, "alert"), note, kind: "flush.alerts" }, longList(alerts, 12, row));
}

function description(alert) {
  const title = [
    h("a.whole", { href: `${changed({ alert: alert.id })}#evidence` }, alert.headline),
    labelsOf(alert).map((label) => h("span.tag.label", label)),
    alert.silenced && badge("plain", "Silenced", "silence"),
    alert.feedback && badge("plain", ACTIONS[alert.feedback.verdict], "person"),
  ];
  const facts = [
    sourceOf(alert),
    h("a", { href: runbookLink(alert.check) }, alert.check),
    `fired ${moment(alert.fired_at, alert)}`,
    alert.resolved_at && `ended ${moment(alert.resolved_at, alert)}`,
  ];
  const outcome = alert.resolution_summary && h("p", `${resolutionOf(alert)}: ${alert.resolution_summary}`);
  return h(".what", h(".line", title), h("p", alert.summary), outcome, h("p.note", joined(facts)));
}

function actionMenu(alert) {
  const marking = (text, verdict) => menuItem(`Mark as ${text}…`, () => mark(alert, verdict));
  const marks = [marking("a false alarm", "false"), marking("expected", "expected")];
  return menu(
    h("summary.button.quiet", { "aria-label": `Handle: ${nameOf(alert)}` }, icon("down")),
    alert.state === "firing" && menuItem("Silence this alert…", () => silence([[nameOf(alert), [matcherOf(alert)]]])),
    alert.feedback ? unmarkButton("item", "Undo the mark", alert.id) : marks,
  );
}

/** What people have done about it and still holds: who is on it, its silences, and an acceptance. */
function handledCard(incident) {
  const { state, acknowledgements = [], accepted } = incident;
  const undo = undoButton("button", "Undo", ["incidents", incident.id, "accept"], "The old normal holds again");
  const rows = [
    ...(state === "firing" ? acknowledgements : []).map((each) => signedRow("check", "Acknowledged", each)),
    silenceRow(incident),
    accepted && signedRow("person", "Accepted as the new normal", accepted, undo),
  ].filter(Boolean);
  return rows.length > 0 && card({ kind: "flush.handled" }, h("ul", rows));
}

const handledRow = (shape, title, notes, button) =>
  h("li", icon(shape), h("p", h("b", title), " ", h("span.note", joined(notes))), mayOperate() && button);

const signedRow = (shape, what, { by, at, comment }, button) =>
  handledRow(shape, by ? `${what} by ${by}` : what, [moment(at), comment], button);

function silenceRow({ alerts, silences = [], silenced_until }) {
  const muted = alerts.filter((alert) => alert.silenced);
  if (!muted.length) return null;
  const until = silenced_until ?? silences.map((each) => each.until).sort()[0];
  const what = silenced_until ? "Silenced" : `${counted(muted.length, "alert")} silenced`;
  const notes = new Set(silences.flatMap(({ by, comment }) => [by && `by ${by}`, comment]));
  const title = until ? `${what} until ${zoned(until)}` : what;
  if (!silences.length) return handledRow("silence", title, ["by a silence that your token may not see or end"]);
  const end = h("button.button", { onclick: () => endSilences(silences) }, "End silence");
  return handledRow("silence", title, [...notes], end);
}

// What the pages of a model and of a KPI share. A `kind` is `model` or `kpi`.

import { alertAbout, isFiring, ownerOf, wholeScope } from "../lib/alerts.js";
import { all, get, mayOperate } from "../lib/api.js";
import { checkName, testsHealth } from "../lib/catalogue.js";
import { h, joined, prose } from "../lib/dom.js";
import { ago, counted, percent, sentence } from "../lib/format.js";
import { alertLink, link, range, runbookLink } from "../lib/links.js";
import { report } from "../lib/report.js";
import { accept, silence } from "./actions.js";
import { incidentList } from "./incident-list.js";
import { rangePicker } from "./range.js";
import { badge, card, crumbs, gauge, heading, icon, menu, menuItem, notice, sign, some } from "./ui.js";

const ORDER = ["critical", "warning", "ok", "unknown"];

/** Every incident that fires and the newest of the rest, with the source's own alerts in them. */
export async function incidentsOf(kind, name) {
  const [path, query] = [["incidents"], { [kind]: name }];
  const [open, newest] = await Promise.all([all(path, { ...query, state: "firing" }), get(path, query)]);
  const incidents = [...open, ...newest.items.filter((each) => !isFiring(each))];
  const alerts = incidents.flatMap((each) => each.alerts).filter((alert) => ownerOf(alert)[kind] === name);
  return { incidents, alerts, firing: alerts.filter(isFiring) };
}

/** `firing` are its own alerts. A lower `rank` is worse. */
export function healthOf(source, firing) {
  const checks = Object.entries(source.checks);
  const passing = checks.filter(([, check]) => check.status === "ok").length;
  const breached = checks.filter(([, check]) => check.status === "breach");
  const learning = checks.find(([, check]) => check.status === "unknown" && check.reason.startsWith("learning"));
  const state = (rank, tone, word, detail) => ({ rank, tone, word, detail });
  if (source.settings.archived) return state(5, "unknown", "Archived", "Its checks are stopped");
  if (firing.some((alert) => alert.severity === "critical"))
    return state(0, "critical", "Critical", `${counted(firing.length, "alert")} firing`);
  if (source.error) return state(1, "warning", "Not evaluated", sentence(source.error));
  if (firing.length) return state(2, "warning", "Warning", `${counted(firing.length, "alert")} firing`);
  // Alerts wait for the end of a history, since only that tells which faults are long over.
  if (isCatchingUp(source)) return state(3, "unknown", "Judging history", `${percent(doneOf(source))} done`);
  if (breached.length) return state(2, "warning", "Warning", `${counted(breached.length, "check")} breached`);
  const undecided = passing < checks.length ? `, ${checks.length - passing} cannot tell` : "";
  if (checks.some(([name, check]) => testsHealth(name) && check.status === "ok"))
    return state(4, "ok", "Healthy", `${counted(passing, "check passes", "checks pass")}${undecided}`);
  return state(3, "unknown", learning ? "Learning" : "Waiting", sentence((learning ?? checks[0])[1].reason));
}

export function checksCard(source, firing) {
  const checks = Object.entries(source.checks).map(([name, { status, reason }]) => {
    const alert = alertAbout(firing, (each) => each.check, name);
    const tone = status === "breach" ? (alert?.severity ?? "warning") : status;
    const href = alert ? alertLink(alert.id) : runbookLink(name);
    const note = h("p.note", status === "breach" ? reason : prose(sentence(reason)));
    return [ORDER.indexOf(tone), h("li", sign(tone, status), h("div", h("a", { href }, checkName(name)), note))];
  });
  const worstFirst = checks.sort(([a], [b]) => a - b).map(([, item]) => item);
  const list = h("ul.checks", worstFirst);
  return card({ title: "Checks", note: "As of the last evaluation, whatever the range", kind: "flush" }, list);
}

export const incidentsCard = (title, incidents, aside) =>
  incidents.length > 0 && card({ title, aside, kind: "flush" }, some(incidents, 5, incidentList));

export const isCatchingUp = (source) => source.progress != null;
const doneOf = (source) => Math.floor(100 * source.progress) / 100;

/** What must be known before anything else on its page is believed. */
function notices(source) {
  const done = isCatchingUp(source) && gauge(doneOf(source), `${percent(doneOf(source))} of its history is judged.`);
  return [
    source.error && notice("warning", `The last evaluation failed: ${source.error}`),
    done &&
      notice("unknown", done, " Charts and checks show only that part, and its alerts come when the rest is done."),
  ];
}

/** The seconds between refreshes: few while there is progress to see. */
export const refreshEvery = (sources, otherwise) => (sources.some(isCatchingUp) ? 5 : otherwise);

/** Why a range has no point, if that is because it has not been judged. */
export function whyNoPoint(source, { from }) {
  if (isCatchingUp(source)) return "Its history is still being judged.";
  if (source.settings.archived) return "It is archived, so no new points are made.";
  if (!source.judged_until || Date.parse(source.judged_until) <= Date.parse(from))
    return "A point appears when its window has closed.";
}

/** `shown` is the page's range, and `facts` go under the name. */
export function sourceHeading(kind, source, firing, shown, facts, tabs) {
  const { tone, word } = healthOf(source, firing);
  const actions = [
    menuItem("Silence…", () => silence([wholeScope(kind, source.name)])),
    menuItem("Accept a new normal…", () => accept(`${kind}s`, source.name)),
  ];
  const top = heading({
    above: crumbs(link("", range()), "Overview", kind === "kpi" ? "KPI" : "Model"),
    title: source.name,
    beside: badge(tone, word),
    below: joined([...facts, source.evaluated_at && !report && `evaluated ${ago(source.evaluated_at)}`]),
    aside: [rangePicker(shown), mayOperate() && menu(h("summary.button", "Actions", icon("down")), actions)],
  });
  return [top, tabs, notices(source)];
}

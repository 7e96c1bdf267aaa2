// Every feature against the reference, the most changed first, and one of them in detail.

import { alertAbout, alertedFirst, FEATURE, isFiring } from "../../lib/alerts.js";
import { maybe } from "../../lib/api.js";
import { chartedIn, checkOf, FAITHFUL, firstSeries } from "../../lib/catalogue.js";
import { h } from "../../lib/dom.js";
import { moment, NONE, number, percent, zoned } from "../../lib/format.js";
import { alertLink, changed, here, picked } from "../../lib/links.js";
import { stateSign } from "../../parts/incident-list.js";
import { spreadChart } from "../../parts/spread-chart.js";
import { pick } from "../../parts/time-chart.js";
import { card, emptyCard, gauge, later, longList, longTable, notice, sign, tile, tiles } from "../../parts/ui.js";
import { NO_ROWS } from "./reasons.js";

const MOST_ALERTS = 5;
const NO_FEATURES = "Send features with each prediction. Embeddings and ignored features have no chart.";
const KINDS = { id: "An id", text: "Text", list: "The length of a list" };

export function features(view) {
  const { model, firing } = view;
  const alertOf = (name) => alertAbout(firing, FEATURE, name);

  function draw([{ features: found, rows }, weights]) {
    const distance = (name) => found[name].drift.jensen_shannon ?? -1;
    const mostChanged = (a, b) => found[a].in_reference - found[b].in_reference || distance(b) - distance(a);
    const names = alertedFirst(firing, FEATURE, Object.keys(found).sort(mostChanged));
    if (!names.length) return emptyCard("No features to show", rows[1] ? NO_FEATURES : NO_ROWS);
    const [asked, chosen] = [here().query.feature, picked("feature", names)];
    const importance = new Map(weights?.items.map((each) => [each.feature, each.importance]));
    const greatest = Math.max(...importance.values());
    const weightOf = (name) =>
      importance.has(name) ? gauge(importance.get(name) / greatest, percent(importance.get(name)), "second") : NONE;
    const noDrift = (name) => (found[name].in_reference ? NONE : h("span.note", "Not in the reference"));
    const drift = (name) => gauge(distance(name) / 0.5, distance(name).toFixed(2), alertOf(name)?.severity);
    const row = (name) => [
      [
        h("a.whole", { href: `${changed({ feature: name })}#feature`, "aria-current": name === chosen }, name),
        alertOf(name) && onset(alertOf(name)),
      ],
      distance(name) < 0 ? noDrift(name) : drift(name),
      ...(weights ? [weightOf(name)] : []),
      percent(found[name].unusable[1]),
    ];
    const columns = ["Feature", "Drift", ...(weights ? [["Importance", "optional"]] : []), ["Missing", "number"]];
    const note = `Drift is the Jensen-Shannon distance from the reference, from 0 to 1, on ${number(rows[1])} rows of this range.`;
    const fidelity = weights && percent(weights.fidelity) + (weights.fidelity < FAITHFUL ? ", too low to rely on" : "");
    const footnote =
      weights && h("p.note.foot", `Importance comes from a surrogate of the model, whose fidelity is ${fidelity}.`);
    const unknown =
      asked && asked !== chosen && notice("warning", `There is no chart of a feature “${asked}” in this range.`);
    const list = card({ title: "Features", note, kind: "flush" }, longTable(columns, names.map(row), 20), footnote);
    return [unknown, h(".split.even", list, detail(view, chosen, found[chosen]))];
  }

  const importances = view.explainable ? maybe(["models", model.name, "importance"]) : null;
  return later(Promise.all([view.distributions(), importances]), draw, 480);
}

function onset(alert) {
  const text = `Since ${moment(alert.started_at, alert)}`;
  return h("a.onset", { href: alertLink(alert.id) }, sign(alert.severity, "An alert fires"), text);
}

/** Those that fire, and then those that ended in this range. */
function alertList({ alerts, span }, name) {
  const inRange = (alert) =>
    Date.parse(alert.started_at) < Date.parse(span.to) && Date.parse(alert.resolved_at) > Date.parse(span.from);
  const own = alerts.filter((alert) => FEATURE(alert) === name);
  const shown = [...own.filter(isFiring), ...own.filter(inRange)];

  function row(alert) {
    const { started_at: from, resolved_at: to } = alert;
    const zoom = h("a", { href: changed({ feature: name, last: null, from, to }) }, "Chart only that time");
    const note = h("p.note", `Began ${zoned(from, alert)}`, to && `, ended ${moment(to, alert)}`, " · ", zoom);
    const title = h("a.whole", { href: alertLink(alert.id) }, alert.headline);
    return h("li.alert", stateSign(alert), h(".what", title, h("p", alert.summary), note));
  }

  return shown.length > 0 && card({ kind: "flush" }, longList(shown, MOST_ALERTS, row));
}

function detail(view, name, feature) {
  const [distance, gaps] = ["feature_distance", "feature_gaps"].map((family) => firstSeries(view.model, { family }));
  const charts = view.charts({ name: [distance, gaps], subject: name });

  function over(metric, test, height) {
    const about = (alert) => FEATURE(alert) === name && test(alert);
    const draw = (chart) => view.draw(chart, [{ series: pick(chart, metric, name) }], about, { name: metric, height });
    return later(charts, draw, height + 28);
  }

  const note = feature.in_reference
    ? `${KINDS[feature.kind] ?? `A ${feature.kind}`}, beside the reference`
    : `A ${feature.kind} that the reference lacks. Upload a reference that has it, and its drift is watched.`;
  const { psi, ks, wasserstein } = feature.drift;
  const known = (title, value) => value != null && tile(title, number(value));
  const distances = tiles(known("PSI", psi), known("KS statistic", ks), known("Wasserstein", wasserstein));
  const drift = feature.in_reference && over(distance, (alert) => !checkOf(alert.check).configured, 160);
  return h(
    ".stack",
    { id: "feature" },
    alertList(view, name),
    card({ title: name, note }, spreadChart(feature, name), psi != null && distances),
    drift && card({ title: "Drift over time", note: "A small window is always some way off by chance." }, drift),
    card({ title: "Missing values" }, over(gaps, chartedIn("feature_gaps"), 120)),
  );
}

// Every feature against the reference, the most changed first, and one of them in detail.

import { alertAbout, alertedFirst, FEATURE } from "../../lib/alerted.js";
import { maybe } from "../../lib/api.js";
import { chartedIn, checkOf, firstSeries } from "../../lib/catalogue.js";
import { h } from "../../lib/dom.js";
import { moment, NONE, number, percent, zoned } from "../../lib/format.js";
import { alertLink, changed, here } from "../../lib/links.js";
import { FAITHFUL } from "../../lib/words.js";
import { toneOf } from "../../parts/incident-list.js";
import { spreadChart } from "../../parts/spread-chart.js";
import { pick } from "../../parts/time-chart.js";
import { card, empty, gauge, later, notice, sign, some, table, tile, tiles } from "../../parts/ui.js";
import { NO_ROWS } from "./reasons.js";

const MOST_ALERTS = 5;
const NO_FEATURES =
  "Send numbers or categories as features with each prediction. Embeddings, ids and free text have no chart.";

export function features(view) {
  const { model, firing } = view;
  const alertOf = (name) => alertAbout(firing, FEATURE, name);

  function draw([{ features: found, rows }, weights]) {
    const distance = (name) => found[name].drift.jensen_shannon ?? -1;
    const names = alertedFirst(
      firing,
      FEATURE,
      Object.keys(found).sort((a, b) => found[a].in_reference - found[b].in_reference || distance(b) - distance(a)),
    );
    if (!names.length) return card({}, empty("No features to show", rows[1] ? NO_FEATURES : NO_ROWS));
    const asked = here().query.feature;
    const chosen = names.includes(asked) ? asked : names[0];
    const importance = new Map(weights?.items.map((each) => [each.feature, each.importance]));
    const greatest = Math.max(...importance.values());
    const weightOf = (name) =>
      importance.has(name) ? gauge(importance.get(name) / greatest, percent(importance.get(name)), "second") : NONE;
    const row = (name) => [
      [
        h("a.whole", { href: `${changed({ feature: name })}#feature`, "aria-current": name === chosen }, name),
        alertOf(name) && onset(alertOf(name)),
      ],
      distance(name) < 0
        ? found[name].in_reference
          ? NONE
          : h("span.note", "Not in the reference")
        : gauge(distance(name) / 0.5, distance(name).toFixed(2), alertOf(name)?.severity),
      ...(weights ? [weightOf(name)] : []),
      percent(found[name].unusable[1]),
    ];
    const columns = ["Feature", "Drift", ...(weights ? [["Importance", "optional"]] : []), ["Missing", "number"]];
    const note = `Drift is the Jensen-Shannon distance from the reference, from 0 to 1, on ${number(rows[1])} rows of this range.`;
    const footnote =
      weights &&
      h(
        "p.note.foot",
        `Importance comes from a surrogate of the model, whose fidelity is ${percent(weights.fidelity)}${weights.fidelity < FAITHFUL ? ", too low to rely on" : ""}.`,
      );
    const unknown =
      asked && asked !== chosen && notice("warning", `There is no chart of a feature “${asked}” in this range.`);
    return [
      unknown,
      h(
        ".split.even",
        card(
          { title: "Features", note, kind: "flush" },
          some(names, 20, (first) => table(columns, first.map(row))),
          footnote,
        ),
        detail(view, chosen, found[chosen]),
      ),
    ];
  }

  return later(
    Promise.all([view.distributions(), view.explainable ? maybe(["models", model.name, "importance"]) : null]),
    draw,
    480,
  );
}

const onset = (alert) =>
  h(
    "a.onset",
    { href: alertLink(alert.id) },
    sign(alert.severity, "An alert fires"),
    `Since ${moment(alert.started_at, alert)}`,
  );

/** Those that fire, and then those that ended in this range. */
function alertList({ alerts, span }, name) {
  const inRange = (alert) =>
    Date.parse(alert.started_at) < Date.parse(span.to) && Date.parse(alert.resolved_at) > Date.parse(span.from);
  const own = alerts.filter((alert) => FEATURE(alert) === name);
  const shown = [...own.filter((alert) => alert.state === "firing"), ...own.filter(inRange)];
  const row = (alert) =>
    h(
      "li.alert",
      sign(toneOf(alert), alert.state === "firing" ? alert.severity : "resolved"),
      h(
        ".what",
        h("a.whole", { href: alertLink(alert.id) }, alert.headline),
        h("p", alert.summary),
        h(
          "p.note",
          `Began ${zoned(alert.started_at, alert)}`,
          alert.resolved_at && `, ended ${moment(alert.resolved_at, alert)}`,
          " · ",
          h(
            "a",
            { href: changed({ feature: name, last: null, from: alert.started_at, to: alert.resolved_at }) },
            "Chart only that time",
          ),
        ),
      ),
    );
  return (
    shown.length > 0 &&
    card(
      { kind: "flush" },
      some(shown, MOST_ALERTS, (first) => h("ul.rows", first.map(row))),
    )
  );
}

function detail(view, name, feature) {
  const [distance, gaps] = ["feature_distance", "feature_gaps"].map((family) => firstSeries(view.model, { family }));
  const charts = view.charts({ name: [distance, gaps], subject: name });
  const over = (series, about, height) =>
    later(
      charts,
      (chart) =>
        view.draw(chart, [{ series: pick(chart, series, name) }], (alert) => FEATURE(alert) === name && about(alert), {
          name: series,
          height,
        }),
      height + 28,
    );
  const { psi, ks, wasserstein } = feature.drift;
  return h(
    ".stack",
    { id: "feature" },
    alertList(view, name),
    card(
      {
        title: name,
        note: feature.in_reference
          ? `A ${feature.kind}, beside the reference`
          : `A ${feature.kind} that the reference lacks. Upload a reference that has it, and its drift is watched.`,
      },
      spreadChart(feature, name),
      psi != null &&
        tiles(
          tile("PSI", number(psi)),
          ks != null && tile("KS statistic", number(ks)),
          wasserstein != null && tile("Wasserstein", number(wasserstein)),
        ),
    ),
    feature.in_reference &&
      card(
        { title: "Drift over time", note: "A small window is always some way off by chance." },
        over(distance, (alert) => !checkOf(alert.check).configured, 160),
      ),
    card({ title: "Missing values" }, over(gaps, chartedIn("feature_gaps"), 120)),
  );
}

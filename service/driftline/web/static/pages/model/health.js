// A model at a glance: what fires, its main series, and its checks.

import { alertedFirst, CLASS, SERIES } from "../../lib/alerts.js";
import { chartedIn, firstSeries, metricOf, seriesName, seriesOf, taskOf } from "../../lib/catalogue.js";
import { h } from "../../lib/dom.js";
import { naturally, number, percent } from "../../lib/format.js";
import { here } from "../../lib/links.js";
import { checksCard, incidentsCard } from "../../parts/health.js";
import { mostSevereFirst } from "../../parts/incident-list.js";
import { spreadChart } from "../../parts/spread-chart.js";
import { linesOf, pick, subjectsOf } from "../../parts/time-chart.js";
import { card, empty, later, tile, tiles } from "../../parts/ui.js";
import { classPicker } from "./classes.js";
import { leadingMetrics, metricTiles, qualityChart } from "./quality.js";

// The Quality tab offers every series of these families.
const ALL_SHOWN = ["quality", "estimate"];
// Some tab has a chart for the first series of each of these.
const FIRST_SHOWN = ["traffic", "coverage", "bias", "feature_distance", "feature_gaps", "groups"];

/** A test for the alerts that name this series, or that name nothing and show in its family. */
const isAbout = (name) => (alert) =>
  alert.subject === name || (SERIES(alert) == null && chartedIn(metricOf(name).family)(alert));

export function health(view) {
  const { model, firing, incidents, draw } = view;
  const [traffic, main] = [firstSeries(model, { family: "traffic" }), firstSeries(model, { is_main: true })];
  const shares = ["rows", "labels"].map((basis) => firstSeries(model, { family: "class_mix", basis }));
  const shown = [...shares, ...FIRST_SHOWN.map((family) => firstSeries(model, { family }))];
  // The model's outputs, and every series that has no place of its own.
  const others = seriesOf(model).filter((name) => !shown.includes(name) && !ALL_SHOWN.includes(metricOf(name).family));
  const names = [traffic, main, firstSeries(model, { estimates: main }), ...shares, ...others];
  const charts = view.charts({ name: names.filter(Boolean) });

  const totals = (summary) =>
    tiles(
      tile("Predictions", number(summary.predictions), "In this range"),
      tile("Labelled", percent(summary.label_coverage), `${number(summary.labelled)} of them`),
      metricTiles(summary, leadingMetrics(model), model),
    );

  function other(chart, name) {
    const { family, title } = metricOf(name);
    const subjects = subjectsOf(chart, name);
    const lines = subjects[0] == null ? [{ series: pick(chart, name) }] : linesOf(chart, name, subjects);
    const note = family === "output" && "What the model answers, on average";
    return card({ title, note }, draw(chart, lines, isAbout(name)));
  }

  const volume = { title: "Volume", note: `Predictions per ${model.settings.window}` };
  const mainMetric = main && { title: seriesName(main), note: "Measured on labels, and estimated without them" };
  const series = (chart) => [
    card(volume, draw(chart, [{ series: pick(chart, traffic) }], isAbout(traffic), { name: traffic })),
    mainMetric && card(mainMetric, qualityChart(view, chart, main)),
    others.filter((name) => pick(chart, name)).map((name) => other(chart, name)),
    shares[0] && classShare(view, chart, shares),
  ];

  function spreads({ outputs }) {
    const spread = (name, title, note) =>
      card({ title, note }, outputs[name] ? spreadChart(outputs[name], title) : empty("Too few rows in this range"));
    const title = taskOf(model).has_classes ? "Class mix" : "Predicted values";
    return [
      spread("prediction", title, "Predictions, beside the reference's"),
      outputs.score && spread("score", "Scores", "Beside the reference's"),
    ];
  }

  const inState = (state) => incidents.filter((each) => each.state === state);
  return [
    incidentsCard("Firing", mostSevereFirst(inState("firing"))),
    later(view.summary(), totals, 96),
    h(".grid", later(charts, series, 320), later(view.distributions(), spreads, 320)),
    checksCard(model, firing),
    incidentsCard("Past incidents", inState("resolved")),
  ];
}

/** Of the class that was asked for, or is under alert, or is the positive one. */
function classShare({ model, firing, draw }, chart, [predicted, labelled]) {
  const shares = chart.series.filter((each) => [predicted, labelled].includes(each.name));
  const classes = alertedFirst(firing, CLASS, [...new Set(shares.map((each) => each.subject))].sort(naturally));
  const alerted = classes.filter((name) => firing.some((alert) => CLASS(alert) === name));
  const preferred = [here().query.class, ...alerted, model.positive_class, classes[0]];
  const chosen = preferred.find((name) => classes.includes(name));
  const lines = [
    { series: pick(chart, predicted, chosen), label: "Predicted" },
    { series: pick(chart, labelled, chosen), label: "Labelled", colour: "second", band: false },
  ];
  const head = { title: "Class share", note: "Predicted, and as the labels have it" };
  const aside = classPicker(firing, classes, chosen);
  return card({ ...head, aside }, draw(chart, lines, chartedIn("class_mix"), { name: predicted }));
}

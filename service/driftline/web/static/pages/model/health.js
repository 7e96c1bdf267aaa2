import { alertedFirst, alertedOptions, CLASS } from "../../lib/alerted.js";
import { h } from "../../lib/dom.js";
import { naturally, number, percent } from "../../lib/format.js";
import { changed, go, here } from "../../lib/links.js";
import { seriesName } from "../../lib/words.js";
import { checksCard, incidentsCard } from "../../parts/health.js";
import { gravestFirst } from "../../parts/incident-list.js";
import { spreadChart } from "../../parts/spread-chart.js";
import { pick } from "../../parts/time-chart.js";
import { card, empty, later, select, tile, tiles } from "../../parts/ui.js";
import { metricTiles, qualityChart } from "./quality.js";

const MIX = ["class_imbalance", "novel_class", "class_fusion"];

export function health(view) {
  const { model, firing, incidents, draw } = view;
  const regression = model.task === "regression";
  const metrics = regression ? ["mae", "rmse", "prediction_bias"] : ["accuracy", "f1", "roc_auc"];
  const charts = view.charts({
    name: [
      "volume",
      "mean_score",
      "mean_prediction",
      "predicted_share",
      "label_share",
      metrics[0],
      `estimated_${metrics[0]}`,
    ],
  });

  const figures = (summary) =>
    tiles(
      tile("Predictions", number(summary.predictions), "In this range"),
      tile("Labelled", percent(summary.label_coverage), `${number(summary.labelled)} of them`),
      metricTiles(summary, metrics, model),
    );

  function series(chart) {
    const output = pick(chart, "mean_score") ?? pick(chart, "mean_prediction");
    const of = (name) => (alert) => alert.subject === name;
    return [
      card(
        { title: "Volume", note: `Predictions per ${model.settings.window}` },
        draw(chart, [{ series: pick(chart, "volume") }], of("volume"), { name: "volume" }),
      ),
      card(
        { title: seriesName(metrics[0]), note: "Measured on labels, and estimated without them" },
        qualityChart(view, chart, metrics[0]),
      ),
      output &&
        card(
          { title: seriesName(output.name), note: "What the model answers, on average" },
          draw(chart, [{ series: output }], (alert) => of(output.name)(alert) || alert.check === "model_change"),
        ),
      !regression && classShare(view, chart),
    ];
  }

  function spreads({ outputs }) {
    const spread = (name, title, note) =>
      card({ title, note }, outputs[name] ? spreadChart(outputs[name], title) : empty("Too few rows in this range"));
    return [
      spread("prediction", regression ? "Predicted values" : "Class mix", "Predictions, beside the reference's"),
      outputs.score && spread("score", "Scores", "Beside the reference's"),
    ];
  }

  return [
    incidentsCard("Firing", gravestFirst(incidents.filter((each) => each.state === "firing"))),
    later(view.summary(), figures, 96),
    h(".grid", later(charts, series, 320), later(view.distributions(), spreads, 320)),
    checksCard(model, firing),
    incidentsCard(
      "Past incidents",
      incidents.filter((each) => each.state !== "firing"),
    ),
  ];
}

/** Of the class that was asked for, or is in trouble, or is the positive one. */
function classShare({ model, firing, draw }, chart) {
  const shares = chart.series.filter((each) => ["predicted_share", "label_share"].includes(each.name));
  const classes = alertedFirst(firing, CLASS, [...new Set(shares.map((each) => each.subject))].sort(naturally));
  const troubled = classes.filter((name) => firing.some((alert) => CLASS(alert) === name));
  const chosen = [here().query.class, ...troubled, model.positive_class, classes[0]].find((name) =>
    classes.includes(name),
  );
  const aside =
    classes.length > 1 &&
    select(
      "Class",
      alertedOptions(firing, CLASS, classes, (name) => `Class ${name}`),
      chosen,
      (name) => go(changed({ class: name }), { stay: true }),
    );
  const lines = [
    { series: pick(chart, "predicted_share", chosen), label: "Predicted" },
    { series: pick(chart, "label_share", chosen), label: "Labelled", colour: "second", band: false },
  ];
  return card(
    { title: "Class share", note: "Predicted, and as the labels have it", aside },
    draw(chart, lines, MIX, { name: "predicted_share" }),
  );
}

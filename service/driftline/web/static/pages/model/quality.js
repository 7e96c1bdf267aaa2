import { get } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { number, percent, sentence } from "../../lib/format.js";
import { changed, go, here } from "../../lib/links.js";
import { formatOf, seriesName } from "../../lib/words.js";
import { pick } from "../../parts/time-chart.js";
import { card, later, meter, notice, select, tile, tiles } from "../../parts/ui.js";
import { calibration, classes, confusion } from "./classes.js";

const NO_LABELS = "It needs labels for these predictions.";

export function metricTile({ metrics, intervals, labelled }, name, model) {
  const [format, interval] = [formatOf(name, model.task !== "regression"), intervals?.[name]];
  const note = interval
    ? `95%: ${format(interval[0])} to ${format(interval[1])}`
    : labelled
      ? "Not defined for these rows"
      : "Needs labels";
  return tile(seriesName(name), format(metrics[name]), note);
}

/** Two bands would muddy each other, so only the `large` chart trades the expected band for the estimate's interval. */
export function qualityChart({ model, draw }, chart, metric, large) {
  const estimate = pick(chart, `estimated_${metric}`);
  const doubted = model.estimate?.trusted === false;
  const lines = [
    { series: pick(chart, metric), label: "Measured", band: !(large && estimate) && "Expected" },
    {
      series: estimate,
      label: doubted ? "Estimated (in doubt)" : "Estimated",
      colour: "second",
      band: large && "95% interval",
    },
  ];
  const doubt =
    large &&
    estimate &&
    doubted &&
    notice("warning", `The estimate is not to be trusted now: ${model.estimate.reason}`);
  return [
    draw(chart, lines, ["performance", "estimated_performance"], { height: large ? 280 : 200, nothing: NO_LABELS }),
    doubt,
  ];
}

export function quality(view) {
  const { model, draw } = view;
  const regression = model.task === "regression";
  const metrics = regression ? ["mae", "rmse"] : ["accuracy", "f1", "roc_auc", "log_loss"];
  const metric = metrics.includes(here().query.metric) ? here().query.metric : metrics[0];
  const [charts, summary] = [
    view.charts({ name: [metric, `estimated_${metric}`, "prediction_bias", "label_coverage"] }),
    view.summary(),
  ];
  const aside = select(
    "Metric",
    metrics.map((name) => [name, seriesName(name)]),
    metric,
    (name) => go(changed({ metric: name }), { stay: true }),
  );
  const shown = [
    ...metrics.slice(0, 3),
    ...(regression ? ["prediction_bias"] : model.positive_class == null ? ["log_loss"] : ["precision", "recall"]),
  ];

  function labelSeries(chart) {
    const troubled = view.firing.find((alert) => alert.check === "prediction_bias");
    const bias = pick(chart, "prediction_bias", troubled?.subject) ?? pick(chart, "prediction_bias");
    return [
      card(
        { title: seriesName("prediction_bias", bias?.subject), note: "What was predicted, less what was observed" },
        draw(chart, [{ series: bias }], ["prediction_bias"], { nothing: NO_LABELS }),
      ),
      card(
        { title: "Label coverage", note: "The share of predictions that have a label so far" },
        draw(chart, [{ series: pick(chart, "label_coverage") }], []),
      ),
    ];
  }

  const byClass = (found) =>
    !regression &&
    found.labelled > 0 && [
      card(
        { title: "Confusion matrix", note: "How the rows of each label were predicted" },
        confusion(found.confusion),
      ),
      card({ title: "Calibration", note: "Whether a probability means what it says" }, calibration(found.calibration)),
    ];

  return [
    later(summary, (found) => tiles(shown.map((name) => metricTile(found, name, model))), 96),
    card(
      { title: "Measured and estimated", note: "The estimate needs no labels, so it is there before they are.", aside },
      later(charts, (chart) => qualityChart(view, chart, metric, true), 308),
    ),
    h(".grid", later(summary, byClass, 320), later(charts, labelSeries, 320)),
    later(
      summary,
      (found) => !regression && found.predictions > 0 && card({ title: "Classes", kind: "flush" }, classes(found)),
      0,
    ),
    later(get(["models", model.name, "diagnosis"]), (found) => diagnosis(found, regression ? number : percent), 0),
  ];
}

function diagnosis(found, format) {
  if (found.verdict === "unknown") return null;
  const names = {
    training: "In training",
    reference: "In the reference",
    expected: "Expected now",
    measured: "Measured now",
  };
  const errors = Object.entries(names).filter(([name]) => found.errors[name] != null);
  const most = Math.max(...errors.map(([name]) => found.errors[name]));
  const bars = errors.map(([name, text]) =>
    h(".bar", h("span", text), meter(found.errors[name] / most), h("b", format(found.errors[name]))),
  );
  return card(
    { title: "Diagnosis", note: "Where the error comes from, whatever the range" },
    h(
      ".grid.tight",
      h(".prose", h("p", h("b", sentence(found.summary))), found.advice && h("p", sentence(found.advice))),
      bars.length > 0 && h(".bars", h("p.note", "Error"), bars),
    ),
  );
}

import { get } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { counted, NONE, number, percent, sentence } from "../../lib/format.js";
import { changed, go, here } from "../../lib/links.js";
import { formatOf, seriesName } from "../../lib/words.js";
import { key, plot, told } from "../../parts/plot.js";
import { pick } from "../../parts/time-chart.js";
import { card, empty, later, meter, notice, select, some, table, tile, tiles } from "../../parts/ui.js";

const MOST_CLASSES = 16;
const NO_LABELS = "It needs labels for these predictions.";

export function metricTile({ metrics, intervals, labelled }, name, model) {
  const [format, interval] = [formatOf(name, model.task !== "regression"), intervals?.[name]];
  const note = interval ? `95%: ${format(interval[0])} to ${format(interval[1])}` : labelled ? "Not defined for these rows" : "Needs labels";
  return tile(seriesName(name), format(metrics[name]), note);
}

export function qualityChart({ model, draw }, chart, metric, height) {
  const estimate = pick(chart, `estimated_${metric}`);
  const lines = [
    { series: pick(chart, metric), label: "Measured" },
    { series: estimate, label: "Estimated", colour: "second", band: "95% interval" },
  ];
  const doubt = estimate && model.estimate?.trusted === false && notice("warning", `The estimate is not to be trusted now: ${model.estimate.reason}`);
  return [draw(chart, lines, ["performance", "estimated_performance"], { height, nothing: NO_LABELS }), doubt];
}

export function quality(view) {
  const { model, draw } = view;
  const regression = model.task === "regression";
  const metrics = regression ? ["mae", "rmse"] : ["accuracy", "f1", "roc_auc", "log_loss"];
  const metric = metrics.includes(here().query.metric) ? here().query.metric : metrics[0];
  const [charts, summary] = [view.charts({ name: [metric, `estimated_${metric}`, "prediction_bias", "label_coverage"] }), view.summary()];
  const aside = select("Metric", metrics.map((name) => [name, seriesName(name)]), metric, (name) => go(changed({ metric: name }), { stay: true }));
  const shown = [...metrics.slice(0, 3), ...(regression ? ["prediction_bias"] : model.positive_class == null ? ["log_loss"] : ["precision", "recall"])];

  function labelSeries(chart) {
    const troubled = view.firing.find((alert) => alert.check === "prediction_bias");
    const bias = pick(chart, "prediction_bias", troubled?.subject) ?? pick(chart, "prediction_bias");
    return [
      card({ title: seriesName("prediction_bias", bias?.subject), note: "What was predicted, less what was observed" }, draw(chart, [{ series: bias }], ["prediction_bias"], { nothing: NO_LABELS })),
      card({ title: "Label coverage", note: "The share of predictions that have a label so far" }, draw(chart, [{ series: pick(chart, "label_coverage") }], [])),
    ];
  }

  const byClass = (found) => !regression && found.labelled > 0 && [
    card({ title: "Confusion matrix", note: "Each row is shaded by where its labels went." }, confusion(found.confusion)),
    card({ title: "Calibration", note: "Whether a probability means what it says" }, calibration(found.calibration)),
  ];

  return [
    later(summary, (found) => tiles(shown.map((name) => metricTile(found, name, model))), 96),
    card({ title: "Measured and estimated", note: "The estimate needs no labels, so it is there before they are.", aside }, later(charts, (chart) => qualityChart(view, chart, metric, 280), 308)),
    h(".grid", later(summary, byClass, 320), later(charts, labelSeries, 320)),
    later(summary, (found) => !regression && found.predictions > 0 && card({ title: "Classes", kind: "flush" }, classes(found)), 0),
    later(get(["models", model.name, "diagnosis"]), (found) => diagnosis(found, regression ? number : percent), 0),
  ];
}

function confusion(counts) {
  const sum = (values) => values.reduce((a, b) => a + b, 0);
  const total = (name) => sum(Object.values(counts[name] ?? {}));
  const every = [...new Set([...Object.keys(counts), ...Object.values(counts).flatMap(Object.keys)])];
  const names = every.sort((a, b) => total(b) - total(a)).slice(0, MOST_CLASSES).sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  const box = (label, guess) => {
    const count = counts[label]?.[guess] ?? 0;
    const share = count && count / total(label);
    const title = `Labelled ${label}, predicted ${guess}: ${counted(count, "row")}, ${percent(share)}`;
    return h(`td.${label === guess ? "right" : "wrong"}`, { title, style: { "--share": Math.sqrt(share) } }, count > 0 && [number(count), names.length < 5 && h("span", percent(share))]);
  };
  return [
    h(".scroll", h(
      `table.confusion.${names.length < 5 ? "few" : ""}`,
      h("caption", "Predicted across, labelled down"),
      h("thead", h("tr", h("td"), names.map((name) => h("th", { scope: "col", title: name }, name)))),
      h("tbody", names.map((label) => h("tr", h("th", { scope: "row", title: label }, label), names.map((guess) => box(label, guess))))),
    )),
    every.length > names.length && h("p.note", `The ${names.length} commonest of ${every.length} classes.`),
  ];
}

function calibration(bins) {
  if (!bins?.length) return empty("No probabilities", "It needs a score or proba with each prediction.");
  const most = Math.max(...bins.map((bin) => bin.rows));
  const axis = (text) => ({ range: [-0.02, 1.04], tickformat: ".0%", dtick: 0.25, title: { text, font: { size: 11 } } });
  const figure = (colour) => ({
    traces: [
      { x: [0, 1], y: [0, 1], mode: "lines", line: { color: colour("faint"), width: 1, dash: "4px,4px" }, hoverinfo: "skip" },
      { x: bins.map((bin) => bin.predicted), y: bins.map((bin) => bin.observed), mode: "lines+markers", line: { color: colour("series"), width: 1.7 }, marker: { size: bins.map((bin) => 5 + 11 * Math.sqrt(bin.rows / most)), opacity: 1, line: { width: 0 } } },
    ],
    layout: { xaxis: axis("Predicted"), yaxis: axis("Observed") },
  });
  const tell = ([{ pointIndex: at }]) => [h("strong", counted(bins[at].rows, "row")), told("Predicted", percent(bins[at].predicted)), told("Observed", percent(bins[at].observed))];
  return plot({ label: "Observed against predicted probability", height: 260, legend: [key("line", "series", "This model; a larger dot has more rows"), key("dashes", "faint", "Perfect")], figure, tell });
}

function classes(summary) {
  const gauge = (share) => (share == null ? NONE : h("span.gauge", meter(share), percent(share)));
  const rows = Object.entries(summary.classes).map(([name, each]) => [h("b", name), number(each.predicted), number(each.labelled), gauge(each.precision), gauge(each.recall)]);
  return some(rows, 12, (first) => table(["Class", ["Predicted", "number"], ["Labelled", "number"], "Precision", "Recall"], first));
}

function diagnosis(found, format) {
  if (found.verdict === "unknown") return null;
  const names = { training: "In training", reference: "In the reference", expected: "Expected now", measured: "Measured now" };
  const errors = Object.entries(names).filter(([name]) => found.errors[name] != null);
  const most = Math.max(...errors.map(([name]) => found.errors[name]));
  const bars = errors.map(([name, text]) => h(".bar", h("span", text), meter(found.errors[name] / most), h("b", format(found.errors[name]))));
  return card({ title: "Diagnosis", note: "Where the error comes from, whatever the range" }, h(".grid.tight", h(".prose", h("p", h("b", sentence(found.summary))), found.advice && h("p", sentence(found.advice))), bars.length > 0 && h(".bars", h("p.note", "Error"), bars)));
}

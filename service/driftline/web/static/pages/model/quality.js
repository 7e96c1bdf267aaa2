import { alertedFirst, alertedOptions, CLASS, SERIES } from "../../lib/alerts.js";
import { get } from "../../lib/api.js";
import { chartedIn, firstSeries, formatOf, metricOf, seriesName, seriesOf, taskOf } from "../../lib/catalogue.js";
import { h, prose } from "../../lib/dom.js";
import { precise, sentence } from "../../lib/format.js";
import { picked } from "../../lib/links.js";
import { pick, subjectsOf } from "../../parts/time-chart.js";
import { card, empty, emptyCard, later, meter, notice, picker, tile, tiles } from "../../parts/ui.js";
import { calibration, classes, classMetrics, classPicker, confusion, isLarge } from "./classes.js";
import { whyNoQuality, whyNoValue } from "./reasons.js";

const LEADING = 3;

const overallMetrics = (model) => seriesOf(model, { family: "quality", subject: null });

/** The metrics that get a tile on every tab. Bias is one number only where there are no classes. */
export const leadingMetrics = (model) => [
  ...overallMetrics(model).slice(0, LEADING),
  ...(taskOf(model).has_classes ? [] : seriesOf(model, { family: "bias" })),
];

/** A tile for each metric. Neighbours that have no value for the same reason give it once. */
export function metricTiles(summary, names, model) {
  const reasons = names.map((name) => summary.metrics[name] == null && whyNoValue(metricOf(name), summary, model));
  return names.map((name, at) => {
    const [value, interval] = [summary.metrics[name], summary.intervals?.[name]];
    const format = precise(formatOf(name, taskOf(model).has_classes), [value, ...(interval ?? [])]);
    const range = interval && `95%: ${format(interval[0])} to ${format(interval[1])}`;
    const reason = reasons[at] && (reasons[at] === reasons[at - 1] ? "For the same reason" : prose(reasons[at]));
    return tile(seriesName(name), format(value), value == null ? reason : range);
  });
}

/** Only the summary tells why a chart of quality is empty, so only an empty one waits for it. */
function drawQuality({ model, draw, summary }, chart, name, lines, about, options) {
  const explained = (found) =>
    draw(chart, lines, about, { ...options, nothing: whyNoQuality(name, chart, found, model) });
  return lines.some((line) => line.series) ? draw(chart, lines, about, options) : later(summary(), explained, 228);
}

/** Two bands would muddy each other, so only the `large` chart trades the expected band for the estimate's interval. */
export function qualityChart(view, chart, metric, large, ofClass) {
  const { model } = view;
  const estimate = pick(chart, firstSeries(model, { estimates: metric }));
  const doubted = estimate && model.estimate?.trusted === false;
  const measured = ofClass == null ? "Measured" : `Class ${ofClass}`;
  const estimated = doubted ? "Estimated (in doubt)" : "Estimated";
  const lines = [
    { series: pick(chart, metric, ofClass), label: measured, band: !(large && estimate) && "Expected" },
    { series: estimate, label: estimated, colour: "second", band: large && "95% interval" },
  ];
  return [
    drawQuality(view, chart, metric, lines, chartedIn("quality", "estimate"), { height: large ? 280 : 200 }),
    large && doubted && notice("warning", `The estimate is not to be trusted now: ${model.estimate.reason}`),
  ];
}

export function quality(view) {
  const { model, firing, draw } = view;
  const { has_classes } = taskOf(model);
  // A metric of one class is shown for the class under alert, or else for the positive one.
  const classOf = (name) =>
    firing.find((alert) => SERIES(alert) === name && CLASS(alert))?.labels.class ?? model.positive_class;
  const ofOneClass = classMetrics(model).filter((name) => classOf(name) != null);
  const offered = alertedFirst(firing, SERIES, [...overallMetrics(model), ...ofOneClass]);
  if (!offered.length) return emptyCard("No metric of quality applies to this kind of model");
  const metric = picked("metric", offered);
  const estimated = firstSeries(model, { estimates: metric });
  const [bias, coverage] = ["bias", "coverage"].map((family) => firstSeries(model, { family }));
  const charts = view.charts({ name: [metric, estimated, bias, coverage].filter(Boolean) });
  const summary = view.summary();
  const aside = picker("metric", alertedOptions(firing, SERIES, offered, seriesName), metric);
  const further = model.positive_class == null ? overallMetrics(model).slice(LEADING) : classMetrics(model);
  const shown = [...leadingMetrics(model), ...further];

  function biasCard(chart) {
    const isBias = chartedIn("bias");
    const names = alertedFirst(firing.filter(isBias), CLASS, alertedFirst(firing, CLASS, subjectsOf(chart, bias)));
    const chosen = picked("class", names);
    const aside = classPicker(firing, names, chosen);
    const ofClass = (alert) => isBias(alert) && (names.length < 2 || CLASS(alert) === chosen);
    const [title, note] = [seriesName(bias, aside ? null : chosen), "What was predicted, less what was observed"];
    const lines = [{ series: pick(chart, bias, chosen) }];
    return card({ title, note, aside }, drawQuality(view, chart, bias, lines, ofClass));
  }

  const labelSeries = (chart) => [
    bias && biasCard(chart),
    card(
      { title: seriesName(coverage), note: "The share of predictions that have a label so far" },
      draw(chart, [{ series: pick(chart, coverage) }], () => false, { name: coverage }),
    ),
  ];

  function byClass(found) {
    if (!has_classes || !found.labelled) return null;
    const [counts, bins] = [found.confusion ?? {}, found.calibration ?? []];
    const missing = (needs) => empty("Not shown", whyNoValue(needs, found, model));
    const matrix = Object.keys(counts).length ? confusion(counts, firing) : missing({});
    const curve = bins.length ? calibration(bins) : missing({ needs_probabilities: true });
    const kind = isLarge(counts) ? "wide" : "";
    const curveKind = bins.length ? "" : kind;
    return [
      card({ title: "Confusion matrix", note: "How the rows of each label were predicted", kind }, matrix),
      card({ title: "Calibration", note: "Whether a probability means what it says", kind: curveKind }, curve),
    ];
  }

  const [title, note] = estimated
    ? ["Measured and estimated", "The estimate needs no labels, so it is there before they are."]
    : ["Measured", "This metric has no estimate without labels."];
  const chosen = (chart) =>
    qualityChart(view, chart, metric, true, ofOneClass.includes(metric) ? classOf(metric) : undefined);
  const classTable = (found) =>
    has_classes && found.predictions > 0 && card({ title: "Classes", kind: "flush" }, classes(found, firing, model));
  return [
    later(summary, (found) => tiles(metricTiles(found, shown, model)), 96),
    card({ title, note, aside }, later(charts, chosen, 308)),
    h(".grid", later(summary, byClass, 320), later(charts, labelSeries, 320)),
    later(summary, classTable, 0),
    later(get(["models", model.name, "diagnosis"]), (found) => diagnosis(found, model), 0),
  ];
}

function diagnosis(found, model) {
  if (found.verdict === "unknown") return null;
  const names = {
    training: "In training",
    reference: "In the reference",
    expected: "Expected now",
    measured: "Measured now",
  };
  const errors = Object.entries(names).filter(([name]) => found.errors[name] != null);
  const values = errors.map(([name]) => found.errors[name]);
  const [fine, most] = [precise(formatOf(firstSeries(model, { is_main: true }) ?? ""), values), Math.max(...values)];
  const bars = values.map((value, at) => h(".bar", h("span", errors[at][1]), meter(value / most), h("b", fine(value))));
  const text = [h("p", h("b", prose(sentence(found.summary)))), found.advice && h("p", prose(sentence(found.advice)))];
  const body = h(".grid.tight", h(".prose", text), bars.length > 0 && h(".bars", h("p.note", "Error"), bars));
  return card({ title: "Diagnosis", note: "Where the error comes from, whatever the range" }, body);
}

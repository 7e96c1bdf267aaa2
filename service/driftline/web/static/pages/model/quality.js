import { alertedFirst, alertedOptions, CLASS, SERIES } from "../../lib/alerted.js";
import { get } from "../../lib/api.js";
import { h, prose } from "../../lib/dom.js";
import { number, percent, precise, sentence } from "../../lib/format.js";
import { changed, go, here } from "../../lib/links.js";
import { formatOf, seriesName } from "../../lib/words.js";
import { pick } from "../../parts/time-chart.js";
import { card, empty, later, meter, notice, select, tile, tiles } from "../../parts/ui.js";
import { calibration, classes, confusion, isLarge } from "./classes.js";
import { whyNoFigure, whyNoQuality } from "./reasons.js";

const ESTIMATED = ["accuracy", "f1", "roc_auc", "mae"];

/** A tile for each metric. Neighbours that have no figure for the same reason give it once. */
export function metricTiles(summary, names, model) {
  const reasons = names.map((name) => (summary.metrics[name] == null ? whyNoFigure(name, summary, model) : null));
  return names.map((name, at) => {
    const [value, interval] = [summary.metrics[name], summary.intervals?.[name]];
    const format = precise(formatOf(name, model.task !== "regression"), [value, ...(interval ?? [])]);
    const range = interval && `95%: ${format(interval[0])} to ${format(interval[1])}`;
    const reason = reasons[at] && (reasons[at] === reasons[at - 1] ? "For the same reason" : prose(reasons[at]));
    return tile(seriesName(name), format(value), value == null ? reason : range);
  });
}

/** Only the summary tells why a chart of quality is empty, so only an empty one waits for it. */
function drawQuality({ model, draw, summary }, chart, name, lines, checks, options) {
  const explained = (found) =>
    draw(chart, lines, checks, { ...options, nothing: whyNoQuality(name, chart, found, model) });
  return lines.some((line) => line.series) ? draw(chart, lines, checks, options) : later(summary(), explained, 228);
}

/** Two bands would muddy each other, so only the `large` chart trades the expected band for the estimate's interval. */
export function qualityChart(view, chart, metric, large, ofClass) {
  const { model } = view;
  const estimate = pick(chart, `estimated_${metric}`);
  const doubted = model.estimate?.trusted === false;
  const lines = [
    {
      series: pick(chart, metric, ofClass),
      label: ofClass == null ? "Measured" : `Class ${ofClass}`,
      band: !(large && estimate) && "Expected",
    },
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
    drawQuality(view, chart, metric, lines, ["performance", "estimated_performance"], { height: large ? 280 : 200 }),
    doubt,
  ];
}

export function quality(view) {
  const { model, firing, draw } = view;
  const regression = model.task === "regression";
  const metrics = regression ? ["mae", "rmse"] : ["accuracy", "f1", "roc_auc", "log_loss"];
  // Precision and recall are of one class: the one under alert, or else the positive one.
  const classOf = (name) =>
    firing
      .filter((alert) => SERIES(alert) === name)
      .map(CLASS)
      .find(Boolean) ?? model.positive_class;
  const ofOneClass = regression ? [] : ["precision", "recall"].filter((name) => classOf(name) != null);
  const offered = alertedFirst(firing, SERIES, [...metrics, ...ofOneClass]);
  const metric = offered.includes(here().query.metric) ? here().query.metric : offered[0];
  const estimated = ESTIMATED.includes(metric);
  const [charts, summary] = [
    view.charts({ name: [metric, ...(estimated ? [`estimated_${metric}`] : []), "prediction_bias", "label_coverage"] }),
    view.summary(),
  ];
  const aside = select(
    "Metric",
    alertedOptions(firing, SERIES, offered, (name) => seriesName(name)),
    metric,
    (name) => go(changed({ metric: name }), { stay: true }),
  );
  const shown = [
    ...metrics.slice(0, 3),
    ...(regression ? ["prediction_bias"] : model.positive_class == null ? ["log_loss"] : ["precision", "recall"]),
  ];

  function labelSeries(chart) {
    const biased = firing.filter((alert) => alert.check === "prediction_bias");
    const subjects = chart.series.filter((each) => each.name === "prediction_bias").map((each) => each.subject);
    const names = alertedFirst(biased, CLASS, alertedFirst(firing, CLASS, subjects));
    const bias = pick(chart, "prediction_bias", names.includes(here().query.class) ? here().query.class : names[0]);
    const aside =
      names.length > 1 &&
      select(
        "Class",
        alertedOptions(firing, CLASS, names, (name) => `Class ${name}`),
        bias.subject,
        (name) => go(changed({ class: name }), { stay: true }),
      );
    const ofClass = (alert) => alert.check === "prediction_bias" && (names.length < 2 || CLASS(alert) === bias.subject);
    return [
      card(
        {
          title: seriesName("prediction_bias", aside ? null : bias?.subject),
          note: "What was predicted, less what was observed",
          aside,
        },
        drawQuality(view, chart, "prediction_bias", [{ series: bias }], ofClass),
      ),
      card(
        { title: "Label coverage", note: "The share of predictions that have a label so far" },
        draw(chart, [{ series: pick(chart, "label_coverage") }], [], { name: "label_coverage" }),
      ),
    ];
  }

  function byClass(found) {
    if (regression || !found.labelled) return null;
    const [counts, bins] = [found.confusion ?? {}, found.calibration ?? []];
    const note = "How the rows of each label were predicted";
    return [
      card(
        { title: "Confusion matrix", note, kind: isLarge(counts) ? "wide" : "" },
        Object.keys(counts).length
          ? confusion(counts, firing)
          : empty("Not shown", whyNoFigure("confusion", found, model)),
      ),
      card(
        {
          title: "Calibration",
          note: "Whether a probability means what it says",
          kind: isLarge(counts) && !bins.length ? "wide" : "",
        },
        bins.length ? calibration(bins) : empty("Not shown", whyNoFigure("log_loss", found, model)),
      ),
    ];
  }

  return [
    later(summary, (found) => tiles(metricTiles(found, shown, model)), 96),
    card(
      estimated
        ? {
            title: "Measured and estimated",
            note: "The estimate needs no labels, so it is there before they are.",
            aside,
          }
        : { title: "Measured", note: "This metric has no estimate without labels.", aside },
      later(
        charts,
        (chart) => qualityChart(view, chart, metric, true, ofOneClass.includes(metric) ? classOf(metric) : undefined),
        308,
      ),
    ),
    h(".grid", later(summary, byClass, 320), later(charts, labelSeries, 320)),
    later(
      summary,
      (found) =>
        !regression && found.predictions > 0 && card({ title: "Classes", kind: "flush" }, classes(found, firing)),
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
  const fine = precise(
    format,
    errors.map(([name]) => found.errors[name]),
  );
  const most = Math.max(...errors.map(([name]) => found.errors[name]));
  const bars = errors.map(([name, text]) =>
    h(".bar", h("span", text), meter(found.errors[name] / most), h("b", fine(found.errors[name]))),
  );
  return card(
    { title: "Diagnosis", note: "Where the error comes from, whatever the range" },
    h(
      ".grid.tight",
      h(
        ".prose",
        h("p", h("b", prose(sentence(found.summary)))),
        found.advice && h("p", prose(sentence(found.advice))),
      ),
      bars.length > 0 && h(".bars", h("p.note", "Error"), bars),
    ),
  );
}

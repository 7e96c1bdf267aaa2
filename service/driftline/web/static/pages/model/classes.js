// A classifier's quality, class by class.

import { alertAbout, alertedFirst, alertedOptions, CLASS } from "../../lib/alerts.js";
import { formatOf, seriesName, seriesOf } from "../../lib/catalogue.js";
import { h } from "../../lib/dom.js";
import { counted, naturally, NONE, number, percent } from "../../lib/format.js";
import { guide, key, plot, tooltipRow } from "../../parts/plot.js";
import { flagged, gauge, longTable, picker } from "../../parts/ui.js";

const MOST_CLASSES = 30;
/** Up to so many classes fit beside another chart, with their names written across. */
const FEW_CLASSES = 4;

const sum = (values) => values.reduce((a, b) => a + b, 0);
const classesIn = (counts) => [...new Set([...Object.keys(counts), ...Object.values(counts).flatMap(Object.keys)])];
export const isLarge = (counts) => classesIn(counts).length > 2 * FEW_CLASSES;

/** The metrics of quality that each class has. */
export const classMetrics = (model) => seriesOf(model, { family: "quality", subject: "class" });

export function classPicker(firing, names, chosen) {
  const options = alertedOptions(firing, CLASS, names, (name) => `Class ${name}`);
  return names.length > 1 && picker("class", options, chosen);
}

export function confusion(counts, firing) {
  const total = (name) => sum(Object.values(counts[name] ?? {}));
  const every = classesIn(counts);
  const alerted = every.filter((name) => alertAbout(firing, CLASS, name));
  // What a class under alert is taken for is half of its story.
  const mistakenFor = (name) => sum(alerted.map((label) => counts[label]?.[name] ?? 0));
  const ranked = every.toSorted((a, b) => mistakenFor(b) - mistakenFor(a) || total(b) - total(a));
  const names = alertedFirst(firing, CLASS, alertedFirst(firing, CLASS, ranked).slice(0, MOST_CLASSES).sort(naturally));
  const [few, cut] = [names.length <= FEW_CLASSES, every.length > names.length];

  function box(label, guess, count = counts[label]?.[guess] ?? 0) {
    const share = count && count / total(label);
    const title = `Labelled ${label}, predicted ${guess ?? "another class"}: ${counted(count, "row")}, ${percent(share)}`;
    const text = count > 0 && [number(count), few && h("span", percent(share))];
    return h(`td.${label === guess ? "right" : "wrong"}`, { title, style: { "--share": Math.sqrt(share) } }, text);
  }

  const row = (label) => {
    const boxes = names.map((guess) => box(label, guess));
    const others = cut && box(label, null, total(label) - sum(names.map((guess) => counts[label]?.[guess] ?? 0)));
    return h("tr", h("th", { scope: "row" }, flagged(label, alertAbout(firing, CLASS, label))), boxes, others);
  };
  const head = (name) => h("th", { scope: "col", title: name }, h("span", name));
  const shown = cut ? ` ${names.length} of ${every.length} classes: those under alert, and the commonest.` : "";
  const parts = [h("thead", h("tr", h("td"), names.map(head), cut && head("(others)"))), h("tbody", names.map(row))];
  const matrix = h(`table.confusion.${few ? "few" : "many"}`, parts);
  return [h(".scroll", matrix), h("p.note.under", `Predicted across, labelled down.${shown}`)];
}

export function calibration(bins) {
  const most = Math.max(...bins.map((bin) => bin.rows));
  const [x, y] = [bins.map((bin) => bin.predicted), bins.map((bin) => bin.observed)];
  const marker = { size: bins.map((bin) => 5 + 11 * Math.sqrt(bin.rows / most)), opacity: 1, line: { width: 0 } };
  const axis = (text) => ({
    range: [-0.02, 1.04],
    tickformat: ".0%",
    dtick: 0.25,
    title: { text, font: { size: 11 } },
  });
  const figure = (colour) => ({
    traces: [
      guide([0, 1], [0, 1], { color: colour("faint"), width: 1, dash: "4px,4px" }),
      { x, y, mode: "lines+markers", line: { color: colour("series"), width: 1.7 }, marker },
    ],
    layout: { xaxis: axis("Predicted"), yaxis: axis("Observed") },
  });
  const tooltip = ([{ pointIndex: at }]) => [
    h("strong", counted(bins[at].rows, "row")),
    tooltipRow("Predicted", percent(bins[at].predicted)),
    tooltipRow("Observed", percent(bins[at].observed)),
  ];
  const legend = [key("line", "series", "This model; a larger dot has more rows"), key("dashes", "faint", "Perfect")];
  return plot({ label: "Observed against predicted probability", height: 260, legend, figure, tooltip });
}

export function classes(summary, firing, model) {
  const metrics = classMetrics(model);
  const shown = (value, format) => (value == null ? NONE : gauge(value, format(value)));
  const rows = alertedFirst(firing, CLASS, Object.keys(summary.classes).sort(naturally)).map((name) => [
    flagged(h("b", name), alertAbout(firing, CLASS, name)),
    number(summary.classes[name].predicted),
    number(summary.classes[name].labelled),
    ...metrics.map((metric) => shown(summary.classes[name][metric], formatOf(metric, true))),
  ]);
  const titles = metrics.map((metric) => seriesName(metric));
  return longTable(["Class", ["Predicted", "number"], ["Labelled", "number"], ...titles], rows, 12);
}

// A classifier's quality, class by class.

import { h } from "../../lib/dom.js";
import { counted, naturally, NONE, number, percent } from "../../lib/format.js";
import { key, plot, told } from "../../parts/plot.js";
import { empty, meter, some, table } from "../../parts/ui.js";

const MOST_CLASSES = 16;

export function confusion(counts) {
  const sum = (values) => values.reduce((a, b) => a + b, 0);
  const total = (name) => sum(Object.values(counts[name] ?? {}));
  const every = [...new Set([...Object.keys(counts), ...Object.values(counts).flatMap(Object.keys)])];
  const names = every
    .sort((a, b) => total(b) - total(a))
    .slice(0, MOST_CLASSES)
    .sort(naturally);
  const box = (label, guess) => {
    const count = counts[label]?.[guess] ?? 0;
    const share = count && count / total(label);
    const title = `Labelled ${label}, predicted ${guess}: ${counted(count, "row")}, ${percent(share)}`;
    return h(
      `td.${label === guess ? "right" : "wrong"}`,
      { title, style: { "--share": Math.sqrt(share) } },
      count > 0 && [number(count), names.length < 5 && h("span", percent(share))],
    );
  };
  return [
    h(
      ".scroll",
      h(
        `table.confusion.${names.length < 5 ? "few" : ""}`,
        h("caption", "Predicted across, labelled down"),
        h(
          "thead",
          h(
            "tr",
            h("td"),
            names.map((name) => h("th", { scope: "col", title: name }, name)),
          ),
        ),
        h(
          "tbody",
          names.map((label) =>
            h(
              "tr",
              h("th", { scope: "row", title: label }, label),
              names.map((guess) => box(label, guess)),
            ),
          ),
        ),
      ),
    ),
    every.length > names.length && h("p.note", `The ${names.length} commonest of ${every.length} classes.`),
  ];
}

export function calibration(bins) {
  if (!bins?.length) return empty("No probabilities", "It needs a score or proba with each prediction.");
  const most = Math.max(...bins.map((bin) => bin.rows));
  const axis = (text) => ({
    range: [-0.02, 1.04],
    tickformat: ".0%",
    dtick: 0.25,
    title: { text, font: { size: 11 } },
  });
  const figure = (colour) => ({
    traces: [
      {
        x: [0, 1],
        y: [0, 1],
        mode: "lines",
        line: { color: colour("faint"), width: 1, dash: "4px,4px" },
        hoverinfo: "skip",
      },
      {
        x: bins.map((bin) => bin.predicted),
        y: bins.map((bin) => bin.observed),
        mode: "lines+markers",
        line: { color: colour("series"), width: 1.7 },
        marker: { size: bins.map((bin) => 5 + 11 * Math.sqrt(bin.rows / most)), opacity: 1, line: { width: 0 } },
      },
    ],
    layout: { xaxis: axis("Predicted"), yaxis: axis("Observed") },
  });
  const tell = ([{ pointIndex: at }]) => [
    h("strong", counted(bins[at].rows, "row")),
    told("Predicted", percent(bins[at].predicted)),
    told("Observed", percent(bins[at].observed)),
  ];
  return plot({
    label: "Observed against predicted probability",
    height: 260,
    legend: [key("line", "series", "This model; a larger dot has more rows"), key("dashes", "faint", "Perfect")],
    figure,
    tell,
  });
}

export function classes(summary) {
  const gauge = (share) => (share == null ? NONE : h("span.gauge", meter(share), percent(share)));
  const rows = Object.entries(summary.classes).map(([name, each]) => [
    h("b", name),
    number(each.predicted),
    number(each.labelled),
    gauge(each.precision),
    gauge(each.recall),
  ]);
  return some(rows, 12, (first) =>
    table(["Class", ["Predicted", "number"], ["Labelled", "number"], "Precision", "Recall"], first),
  );
}

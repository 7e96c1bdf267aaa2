// Parts of a model's traffic: the slices that its owner named, and protected groups.

import { h } from "../../lib/dom.js";
import { NONE, number, percent, points, sentence } from "../../lib/format.js";
import { changed, go, here } from "../../lib/links.js";
import { seriesName } from "../../lib/words.js";
import { pick } from "../../parts/time-chart.js";
import { card, empty, later, meter, select, table } from "../../parts/ui.js";

const COLOURS = ["series", "second", "third", "fourth", "reference"];

export const groups = (view) => [slices(view), fairness(view)];

const section = (title, note, aside) => h("header.section", h("div", h("h2", title), h("p.note", note)), aside);

function slices({ model, charts, draw }) {
  const names = Object.keys(model.settings.slices);
  if (!names.length)
    return card(
      { title: "Slices" },
      empty(
        "No slice is watched",
        "Name one in the model's settings, such as ",
        h("code", 'slices: {east: "region = east"}'),
        ". Causes are searched for in every slice even so.",
      ),
    );
  const slice = names.includes(here().query.slice) ? here().query.slice : names[0];
  const wanted = ["volume", "mean_score", "mean_prediction", "accuracy", "mae"];
  const inSlice = (alert) => alert.subject?.endsWith(` in ${slice}`);
  const both = ([part, whole]) =>
    wanted
      .filter((name) => name === "volume" || pick(whole, name))
      .map((name) => {
        const lines = [
          name !== "volume" && { series: pick(whole, name), label: "All rows", colour: "second", band: false },
          { series: pick(part, name), label: slice },
        ];
        return card({ title: seriesName(name) }, draw(part, lines.filter(Boolean), inSlice, { height: 180 }));
      });
  const aside =
    names.length > 1 &&
    select(
      "Slice",
      names.map((name) => [name, name]),
      slice,
      (name) => go(changed({ slice: name }), { stay: true }),
    );
  return [
    section(`Slice: ${slice}`, ["Rows where ", h("code", model.settings.slices[slice])], aside),
    h(".grid.tight", later(Promise.all([charts({ name: wanted, slice }), charts({ name: wanted })]), both, 280)),
  ];
}

function fairness({ model, charts, summary, draw }) {
  const columns = model.settings.protected;
  if (!columns.length)
    return card(
      { title: "Fairness" },
      empty("No column is protected", "Name one in the model's settings, such as ", h("code", "protected: [sex]"), "."),
    );
  const favoured = model.settings.favorable_class ?? model.positive_class;
  const [figures, impact] = [summary(), charts({ name: "disparate_impact" })];

  function rates(found, column) {
    const gap = (rate) =>
      rate ? [percent(rate.rate), rate.gap !== 0 && h("span.note.beside", points(rate.gap))] : NONE;
    const rows = Object.entries(found.fairness?.[column] ?? {})
      .filter(([, each]) => each.selection)
      .map(([group, { selection, true_positive, false_positive }]) => [
        h("b", group),
        number(selection.rows),
        h("span.gauge", meter(selection.rate), percent(selection.rate)),
        [
          selection.ratio.toFixed(2),
          h("span.note.beside", selection.interval.map((edge) => edge?.toFixed(2) ?? NONE).join(" to ")),
        ],
        gap(true_positive),
        gap(false_positive),
      ]);
    const heads = [
      column,
      ["Rows", "number"],
      "Favoured",
      "Ratio to the best",
      "True positive rate",
      "False positive rate",
    ];
    return rows.length ? table(heads, rows) : empty("No group is large enough in this range");
  }

  function lines(chart, column) {
    const mean = ({ value }) => value.reduce((a, b) => a + b, 0) / value.filter((each) => each != null).length;
    const found = chart.series
      .filter((each) => each.name === "disparate_impact" && each.subject.startsWith(`${column}=`))
      .sort((a, b) => mean(a) - mean(b));
    return found
      .slice(0, COLOURS.length)
      .map((series, at) => ({ series, label: series.subject, colour: COLOURS[at], band: false }));
  }

  return [
    section(
      "Fairness",
      `${favoured == null ? "" : `The favourable outcome is class ${favoured}. `}${sentence(model.checks.fairness.reason)}.`,
    ),
    columns.map((column) => [
      card(
        { kind: "flush" },
        later(figures, (found) => rates(found, column)),
      ),
      card(
        {
          title: `Disparate impact: ${column}`,
          note: "Each group's rate of the favourable outcome, over that of the best treated",
        },
        later(impact, (chart) => draw(chart, lines(chart, column), ["fairness"]), 228),
      ),
    ]),
  ];
}

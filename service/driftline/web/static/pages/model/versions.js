import { CLASS } from "../../lib/alerts.js";
import { get } from "../../lib/api.js";
import { formatOf, seriesName, seriesOf, taskOf } from "../../lib/catalogue.js";
import { h, prose } from "../../lib/dom.js";
import { isShare, moment, NONE, number, percent, points, precise, sentence, signed } from "../../lib/format.js";
import { here, setQuery } from "../../lib/links.js";
import { report } from "../../lib/report.js";
import { badge, card, emptyCard, gauge, later, longTable, select, table } from "../../parts/ui.js";
import { classMetrics } from "./classes.js";

const VERDICTS = {
  better: ["ok", "Better"],
  worse: ["critical", "Worse"],
  equivalent: ["ok", "Equivalent"],
  too_early: ["unknown", "Too early to tell"],
};
const COLUMNS = ["Version", ["Predictions", "number"], "Share", ["First seen", "optional"], "Last seen"];
const DESIGNS = {
  shadow: "In shadow: both answer the same requests",
  split: "They share the traffic",
  switch: "One came after the other",
};

export function versions({ model, span, firing }) {
  function draw({ items }) {
    const advice = "Send a `version` with each prediction, and a rollout gets a verdict here.";
    if (!items.length) return emptyCard("No versions in this range", advice);
    const names = items.map((each) => each.version);
    const asked = (side) => names.find((name) => name === here().query[side]);
    const query = { ...span, baseline: asked("baseline"), candidate: asked("candidate") };
    const total = items.reduce((sum, each) => sum + each.predictions, 0);
    const rows = items.map((each) => [
      h("b", each.version),
      number(each.predictions),
      gauge(each.predictions / total),
      moment(each.first_seen, { model: model.name }),
      moment(each.last_seen, { model: model.name }),
    ]);
    const compared = items.length > 1 && get(["models", model.name, "versions", "compare"], query);
    return [
      compared && later(compared, (found) => comparison(found, names, model, firing), 320),
      card({ title: "Versions in this range", kind: "flush" }, longTable(COLUMNS, rows, 12)),
    ];
  }
  return later(get(["models", model.name, "versions"], span), draw, 240);
}

function comparison({ verdict, reason, design, baseline, candidate, tests, agreement }, names, model, firing) {
  const [tone, word] = VERDICTS[verdict];
  const verdictLine = h(".verdict", badge(tone, word), h("p", prose(sentence(reason))));
  if (!baseline || !candidate) return card({ title: "Comparison", kind: "flush" }, verdictLine);
  const now = { baseline: baseline.version, candidate: candidate.version };
  const options = names.map((name) => [name, name]);
  const choose = (side, other, name) =>
    setQuery({ [side]: name, [other]: name === now[other] ? now[side] : now[other] });
  const chooser = (side, other) => select(sentence(side), options, now[side], (name) => choose(side, other, name));
  const sides = [baseline, candidate];

  /** `read(side)` gives that side's value, and its interval if it has one. */
  function row(metric, subject, read) {
    const [values, format] = [sides.map((side) => read(side)[0]), formatOf(metric, taskOf(model).has_classes)];
    const gap = values.some((value) => value == null) ? null : values[1] - values[0];
    const note = (edges) => edges && h("span.note.beside.optional", edges.map(precise(format, edges)).join(" to "));
    const cells = sides.map(read).map(([value, interval]) => [precise(format, values)(value), note(interval)]);
    const difference = gap == null ? NONE : isShare(format) ? precise(points, [0, gap])(gap) : signed(gap);
    return [seriesName(metric, subject), ...cells, difference];
  }

  const overallRow = (metric) => row(metric, null, (side) => [side.metrics[metric], side.intervals[metric]]);
  const classRow = (metric, name) =>
    row(metric, name, ({ classes }) => [classes[name]?.[metric], classes[name]?.intervals[metric]]);

  // The classes that the verdict or an alert names come first.
  const named = tests.flatMap((test) => (test.classes.length === 1 ? test.classes : []));

  function shareRows(metric) {
    const seen = sides.flatMap((side) => Object.keys(side.outputs[metric] ?? {}));
    const first = [...named, ...firing.map(CLASS)].filter((name) => seen.includes(name));
    return [...new Set([...first, ...seen])]
      .slice(0, 10)
      .map((name) => row(metric, name, ({ outputs }) => [outputs[metric] && (outputs[metric][name]?.value ?? 0)]));
  }

  const rows = [
    ["Predictions", ...sides.map((side) => number(side.predictions)), ""],
    ["Labelled rows compared", ...sides.map((side) => number(side.labelled)), ""],
    ...named.slice(0, 5).flatMap((name) => classMetrics(model).map((metric) => classRow(metric, name))),
    ...Object.keys(candidate.metrics)
      .filter((metric) => !(classMetrics(model).includes(metric) && named.includes(model.positive_class)))
      .filter((metric) => sides.some((side) => side.metrics[metric] != null))
      .map(overallRow),
    ...seriesOf(model, { family: "output" })
      .filter((metric) => candidate.outputs[metric] != null)
      .map((metric) => row(metric, null, (side) => [side.outputs[metric]?.value])),
    ...seriesOf(model, { family: "class_mix", basis: "rows" }).flatMap(shareRows),
  ];
  const aside = !report && [chooser("candidate", "baseline"), "against", chooser("baseline", "candidate")];
  const same =
    agreement?.same_prediction != null && `, and agree on ${percent(agreement.same_prediction.value)} of them`;
  return card(
    { title: `${candidate.version} against ${baseline.version}`, note: [DESIGNS[design], same], aside, kind: "flush" },
    verdictLine,
    table(["", `${baseline.version} (baseline)`, `${candidate.version} (candidate)`, ["Difference", "number"]], rows),
  );
}

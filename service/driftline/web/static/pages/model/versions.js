import { get } from "../../lib/api.js";
import { h, prose } from "../../lib/dom.js";
import { moment, NONE, number, percent, points, precise, sentence, signed } from "../../lib/format.js";
import { changed, go, here } from "../../lib/links.js";
import { report } from "../../lib/report.js";
import { formatOf, seriesName } from "../../lib/words.js";
import { badge, card, empty, later, meter, select, some, table } from "../../parts/ui.js";

const VERDICTS = {
  better: ["ok", "Better"],
  worse: ["critical", "Worse"],
  equivalent: ["ok", "Equivalent"],
  too_early: ["unknown", "Too early to tell"],
};
const DESIGNS = {
  shadow: "In shadow: both answer the same requests",
  split: "They share the traffic",
  switch: "One came after the other",
};

export function versions({ model, span, firing }) {
  function draw({ items }) {
    if (!items.length)
      return card(
        {},
        empty(
          "No versions in this range",
          "Send a ",
          h("code", "version"),
          " with each prediction, and a rollout gets a verdict here.",
        ),
      );
    const names = items.map((each) => each.version);
    const [baseline, candidate] = ["baseline", "candidate"].map((side) =>
      names.find((name) => name === here().query[side]),
    );
    const total = items.reduce((sum, each) => sum + each.predictions, 0);
    const rows = items.map((each) => [
      h("b", each.version),
      number(each.predictions),
      h("span.gauge", meter(each.predictions / total), percent(each.predictions / total)),
      moment(each.first_seen, { model: model.name }),
      moment(each.last_seen, { model: model.name }),
    ]);
    return [
      items.length > 1 &&
        later(
          get(["models", model.name, "versions", "compare"], { ...span, baseline, candidate }),
          (found) => comparison(found, names, model, firing),
          320,
        ),
      card(
        { title: "Versions in this range", kind: "flush" },
        some(rows, 12, (first) =>
          table(["Version", ["Predictions", "number"], "Share", ["First seen", "optional"], "Last seen"], first),
        ),
      ),
    ];
  }
  return later(get(["models", model.name, "versions"], span), draw, 240);
}

function comparison({ verdict, reason, design, baseline, candidate, tests, agreement }, names, model, firing) {
  const [tone, word] = VERDICTS[verdict];
  const verdictLine = h(".verdict", badge(tone, word), h("p", prose(sentence(reason))));
  if (!baseline || !candidate) return card({ title: "Comparison", kind: "flush" }, verdictLine);
  const now = { baseline: baseline.version, candidate: candidate.version };
  const chooser = (side, other) =>
    select(
      sentence(side),
      names.map((name) => [name, name]),
      now[side],
      (name) => go(changed({ [side]: name, [other]: name === now[other] ? now[side] : now[other] }), { stay: true }),
    );

  function row(title, values, format, intervals = []) {
    const gap = values.some((value) => value == null) ? null : values[1] - values[0];
    const shown = values.map((value, at) => [
      precise(format, values)(value),
      intervals[at] &&
        h("span.note.beside.optional", intervals[at].map((edge) => precise(format, intervals[at])(edge)).join(" to ")),
    ]);
    const inPoints = format === percent || format === points;
    return [title, ...shown, gap == null ? NONE : inPoints ? precise(points, [0, gap])(gap) : signed(gap)];
  }

  const sides = [baseline, candidate];
  const of = (read) => sides.map(read);
  // What the verdict names, or an alert, comes first.
  const named = tests.flatMap((test) => (test.classes.length === 1 ? test.classes : []));
  const seen = sides.flatMap((side) => Object.keys(side.outputs.predicted_share ?? {}));
  const first = [...named, ...firing.map((alert) => alert.labels.class)].filter((name) => seen.includes(name));
  const predicted = new Set([...first, ...seen]);
  const rows = [
    ["Predictions", ...of((side) => number(side.predictions)), ""],
    ["Labelled rows compared", ...of((side) => number(side.labelled)), ""],
    ...named.slice(0, 5).flatMap((name) =>
      ["precision", "recall"].map((metric) =>
        row(
          seriesName(metric, name),
          of((side) => side.classes[name]?.[metric]),
          percent,
          of((side) => side.classes[name]?.intervals[metric]),
        ),
      ),
    ),
    ...Object.keys(candidate.metrics)
      .filter((name) => !(["precision", "recall"].includes(name) && named.includes(model.positive_class)))
      .filter((name) => sides.some((side) => side.metrics[name] != null))
      .map((name) =>
        row(
          seriesName(name),
          of((side) => side.metrics[name]),
          formatOf(name, model.task !== "regression"),
          of((side) => side.intervals[name]),
        ),
      ),
    ...["mean_score", "mean_prediction"]
      .filter((name) => candidate.outputs[name] != null)
      .map((name) =>
        row(
          seriesName(name),
          of((side) => side.outputs[name]?.value),
          number,
        ),
      ),
    ...[...predicted]
      .slice(0, 10)
      .map((name) =>
        row(
          seriesName("predicted_share", name),
          of((side) => side.outputs.predicted_share && (side.outputs.predicted_share[name]?.value ?? 0)),
          percent,
        ),
      ),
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

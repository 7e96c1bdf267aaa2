// Parts of a model's traffic: the slices that its owner named, and protected groups.

import { alertAbout, alertedFirst, alertedOptions, GROUP, SLICE } from "../../lib/alerts.js";
import { checkOf, firstSeries, seriesName, seriesOf } from "../../lib/catalogue.js";
import { h, prose } from "../../lib/dom.js";
import { NONE, number, percent, points, sentence } from "../../lib/format.js";
import { here, picked } from "../../lib/links.js";
import { isCatchingUp, whyNoPoint } from "../../parts/health.js";
import { linesOf, pick } from "../../parts/time-chart.js";
import { card, empty, emptyCard, flagged, gauge, later, notice, picker, table } from "../../parts/ui.js";
import { NO_ROWS, whyNoGroups } from "./reasons.js";

const NO_GROUPS = "Name one in the model's settings, such as `protected: [sex]`.";
const NO_SLICES =
  'Name one in the model\'s settings, such as `slices: {east: "region = east"}`. Causes are searched for in every slice even so.';
const COLUMNS = [["Rows", "number"], "Favoured", "Ratio to the best", "True positive rate", "False positive rate"];

export function groups(view) {
  const onlyGroups = view.firing.some(GROUP) && !view.firing.some(SLICE) && !here().query.slice;
  return onlyGroups ? [protectedGroups(view), slices(view)] : [slices(view), protectedGroups(view)];
}

const section = (title, note, aside) => h("header.section", h("div", h("h2", title), h("p.note", note)), aside);

function slices({ model, firing, charts, draw }) {
  const names = alertedFirst(firing, SLICE, Object.keys(model.settings.slices));
  if (!names.length) return card({ title: "Slices" }, empty("No slice is watched", NO_SLICES));
  const [asked, slice] = [here().query.slice, picked("slice", names)];
  const rule = () => h("code", model.settings.slices[slice]);
  const traffic = firstSeries(model, { family: "traffic" });
  const wanted = [traffic, ...seriesOf(model, { family: "output" }), ...seriesOf(model, { is_main: true })];
  const inSlice = (alert) => SLICE(alert) === slice;

  function both([part, whole]) {
    if (!pick(part, traffic)) {
      const unmet = ["No prediction in this range meets ", rule(), ". Check how the column and the value are spelled."];
      const hasRows = pick(whole, traffic)?.value.some(Boolean) && !isCatchingUp(model);
      return emptyCard("No rows in this slice", hasRows ? unmet : prose(whyNoPoint(model, whole) ?? NO_ROWS));
    }
    function chartCard(name) {
      const all = { series: name !== traffic && pick(whole, name), label: "All rows", colour: "second", band: false };
      const lines = [all, { series: pick(part, name), label: slice }];
      return card({ title: seriesName(name) }, draw(part, lines, inSlice, { name, slice, height: 180 }));
    }
    return wanted.filter((name) => pick(whole, name)).map(chartCard);
  }

  const aside = names.length > 1 && picker("slice", alertedOptions(firing, SLICE, names), slice);
  const unknown = asked && asked !== slice;
  return [
    unknown && notice("warning", `This model has no slice “${asked}”. Its slices are ${names.join(", ")}.`),
    section(`Slice: ${slice}`, ["Rows where ", rule()], aside),
    h(".grid.tight", later(Promise.all([charts({ name: wanted, slice }), charts({ name: wanted })]), both, 280)),
  ];
}

function protectedGroups({ model, firing, charts, summary, draw }) {
  const alerted = (column) => firing.some((alert) => GROUP(alert)?.startsWith(`${column}=`));
  const columns = model.settings.protected.toSorted((a, b) => alerted(b) - alerted(a));
  if (!columns.length) return card({ title: "Fairness" }, empty("No column is protected", NO_GROUPS));
  const favoured = model.settings.favorable_class ?? model.positive_class;
  const metric = firstSeries(model, { family: "groups" });
  const impact = metric && charts({ name: metric });

  /** Those under alert, and then from the worst treated to the best. */
  function groupsOf(found, column) {
    const rated = Object.entries(found.fairness?.[column] ?? {}).filter(([, each]) => each.selection);
    rated.sort(([, a], [, b]) => a.selection.ratio - b.selection.ratio);
    const byName = new Map(rated.map(([name, each]) => [`${column}=${name}`, { name, ...each }]));
    return alertedFirst(firing, GROUP, [...byName.keys()]).map((subject) => ({ subject, ...byName.get(subject) }));
  }

  function rates(rated, column) {
    const gap = (rate) =>
      rate ? [percent(rate.rate), rate.gap !== 0 && h("span.note.beside", points(rate.gap))] : NONE;
    const bounds = ({ interval }) =>
      h("span.note.beside", interval.map((edge) => edge?.toFixed(2) ?? NONE).join(" to "));
    const rows = rated.map(({ name, subject, selection, true_positive, false_positive }) => [
      flagged(h("b", name), alertAbout(firing, GROUP, subject)),
      number(selection.rows),
      gauge(selection.rate),
      [selection.ratio.toFixed(2), selection.ratio !== 1 && bounds(selection)],
      gap(true_positive),
      gap(false_positive),
    ]);
    return table([column, ...COLUMNS], rows);
  }

  function ofColumn(found, column) {
    const rated = groupsOf(found, column);
    if (!rated.length) return card({ title: column }, empty("No groups to compare", whyNoGroups(column, found, model)));
    const subjects = rated.map((each) => each.subject);
    const about = (alert) => GROUP(alert)?.startsWith(`${column}=`);
    const overTime = (chart) => draw(chart, linesOf(chart, metric, subjects), about, { name: metric });
    const note = "Each group's rate of the favourable outcome, over that of the group treated best in this range";
    return [
      card({ title: `Groups by ${column}`, note: "Over the whole of this range", kind: "flush" }, rates(rated, column)),
      metric && card({ title: seriesName(metric, column), note }, later(impact, overTime, 228)),
    ];
  }

  const check = Object.keys(model.checks).find((name) => checkOf(name).subject_label === "group");
  const { status, reason } = model.checks[check];
  const outcome = favoured != null && `The favourable outcome is class ${favoured}. `;
  return [
    section("Fairness", [outcome, status === "breach" ? `${reason}.` : prose(`${sentence(reason)}.`)]),
    later(summary(), (found) => columns.map((column) => ofColumn(found, column)), 360),
  ];
}

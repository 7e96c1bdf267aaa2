// The charts and rows that show an incident.

import { sourceOf } from "../../lib/alerts.js";
import { download, get, mayOperate } from "../../lib/api.js";
import { seriesName } from "../../lib/catalogue.js";
import { h } from "../../lib/dom.js";
import { cell, moment } from "../../lib/format.js";
import { range } from "../../lib/links.js";
import { actButton } from "../../parts/dialog.js";
import { rangePicker } from "../../parts/range.js";
import { spreadChart } from "../../parts/spread-chart.js";
import { timeChart } from "../../parts/time-chart.js";
import { card, empty, icon, later, longTable } from "../../parts/ui.js";

const MOST_COLUMNS = 30;
const MOST_KPIS = 3;
const NO_SERIES = "None shows this alert, or no window with enough rows has closed in this range yet.";

/** The chosen alert's series; then the feature that is blamed, the KPIs, and the most severe effect on a model. */
export function evidence(incident, chosen) {
  async function read() {
    const found = await get(["charts", "incidents", incident.id], range());
    const events = await get(["events"], { model: incident.models[0], from: found.from, to: found.to });
    return [found, events.items];
  }

  function draw([found, events]) {
    function chartCard(alert, height, aside) {
      const chart = found.charts[alert.id];
      if (!chart) return card({ title: alert.headline, aside }, empty("No series to draw", NO_SERIES));
      const { name, subject } = chart.series;
      const label = alert.model == null ? alert.subject : seriesName(name);
      const title = alert.model == null ? alert.subject : seriesName(name, subject);
      const note = `${alert.model == null ? "KPI" : sourceOf(alert)}${chart.slice ? `, in ${chart.slice}` : ""}`;
      const lines = [{ series: chart.series, label, centre: true }];
      const options = { alerts: [alert], events, limits: chart.limits, height };
      return card({ title, note, aside }, timeChart({ ...found, ...chart }, lines, options));
    }

    // Two alerts may be about one series, which is drawn once.
    const seriesOf = (alert) => {
      const { slice, series } = found.charts[alert.id] ?? {};
      return JSON.stringify([alert.model, sourceOf(alert), slice, series?.name, series?.subject]);
    };
    const charted = incident.alerts.filter((alert) => found.charts[alert.id]);
    const others = [...Map.groupBy(charted, seriesOf)]
      .filter(([series]) => series !== seriesOf(chosen))
      .map(([, same]) => same.find((alert) => alert.severity === "critical") ?? same[0]);
    const kpis = others.filter((alert) => alert.model == null).slice(0, MOST_KPIS);
    const critical = others.filter((alert) => alert.model != null && alert.severity === "critical");
    const effects = [...kpis, critical.find((alert) => alert.id === incident.gravest) ?? critical[0]].filter(Boolean);
    const below = effects.map((alert) => chartCard(alert, 170));
    if (found.suspect) below.unshift(suspectCard(found.suspect));
    const first = chartCard(chosen, 220, rangePicker(found, "Around the incident"));
    return [first, below.length > 0 && h(".grid.tight", below)];
  }

  return h(".stack", { id: "evidence" }, later(read(), draw, 330));
}

function suspectCard(suspect) {
  const chart = spreadChart(suspect, suspect.feature, { now: "During the alert", height: 170 });
  const note = `Its ${suspect.kind === "list" ? "lengths" : "values"}, beside the reference's`;
  return card({ title: suspect.feature, note }, chart);
}

export function examplesCard(alert) {
  if (!alert.examples.length) return null;
  const [title, note] = ["Example rows", `They show “${alert.headline}”, most typical first.`];
  const ids = alert.examples.map((id) => h("code", id));
  if (!mayOperate()) return card({ title, note: `${note} These are their ids.` }, h(".line", ids));
  const path = ["alerts", alert.id, "examples"];
  const save = () => download(path, { format: "csv" }, `${alert.id}-examples.csv`);
  const aside = actButton("button", [icon("download"), "CSV"], save);
  const draw = ({ items }) =>
    items.length ? rows(items, alert) : empty("The rows are gone", "They are older than the retention.");
  return card({ title, note, aside, kind: "flush" }, later(get(path), draw, 220));
}

function rows(items, alert) {
  const namesIn = ({ kind, name }) => (kind === "slice" ? [name, ...name.split(/[ =<>≤≥]+/)] : name);
  const named = alert.causes.flatMap(namesIn);
  const blamed = (name) => name === alert.labels.feature || named.includes(name);
  const rank = (name) =>
    ["id", "timestamp"].includes(name) ? 0 : blamed(name) ? 1 : name.startsWith("proba.") ? 3 : 2;
  const filled = Object.keys(items[0]).filter((name) => blamed(name) || items.some((row) => row[name] != null));
  const names = filled.sort((a, b) => rank(a) - rank(b)).slice(0, MOST_COLUMNS);
  const numeric = (name) => items.some((row) => typeof row[name] === "number");
  const columns = names.map((name) => [name, `raw.${numeric(name) ? "number" : ""}.${blamed(name) ? "blamed" : ""}`]);
  const cells = (row) => names.map((name) => (name === "timestamp" ? moment(row[name], alert) : cell(row[name])));
  return longTable(columns, items.map(cells), 6);
}

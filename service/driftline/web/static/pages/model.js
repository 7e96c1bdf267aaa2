// One model. Its heading stays, and each tab asks only for what it shows.

import { CLASS, FEATURE, GROUP } from "../lib/alerts.js";
import { get, mayOperate } from "../lib/api.js";
import { checkOf, firstSeries, taskOf } from "../lib/catalogue.js";
import { counted, sentence } from "../lib/format.js";
import { modelLink, picked, range, reviewLink } from "../lib/links.js";
import { incidentsOf, refreshEvery, sourceHeading } from "../parts/health.js";
import { timeChart } from "../parts/time-chart.js";
import { choices } from "../parts/ui.js";
import { features } from "./model/features.js";
import { groups } from "./model/groups.js";
import { health } from "./model/health.js";
import { quality } from "./model/quality.js";
import { whyNoSeries } from "./model/reasons.js";
import { versions } from "./model/versions.js";

const TABS = { health, quality, features, groups, versions };
const TAB_TITLES = { groups: "Slices and fairness", review: "Review queue" };

export async function model(name) {
  const tab = picked("tab", Object.keys(TABS));
  const [found, shown, { incidents, alerts, firing }] = await Promise.all([
    get(["models", name]),
    chartRange(name),
    incidentsOf("model", name),
  ]);
  const span = { from: shown.from, to: shown.to };
  const events = (await get(["events"], { model: name, ...span })).items;

  /** A chart of this model, marked with its events, its limits and the alerts that pass the test `about`. */
  function draw(chart, lines, about, { name: wanted, slice, ...options } = {}) {
    const series = lines.find((line) => line.series)?.series;
    const applies = (limit) => limit.series === series?.name && [null, series.subject].includes(limit.subject);
    const limits = slice ? [] : found.settings.limits.filter(applies);
    const limited = (alert) =>
      checkOf(alert.check).configured &&
      alert.subject === series?.name &&
      [undefined, series.subject].includes(CLASS(alert) ?? FEATURE(alert) ?? GROUP(alert));
    const marked = alerts.filter((alert) => about(alert) || (!slice && limited(alert)));
    const nothing = whyNoSeries(wanted, chart, found);
    return timeChart(chart, lines, { events, limits, alerts: marked, nothing, ...options });
  }

  let summary;
  const view = {
    model: found,
    span,
    explainable: shown.explainable,
    alerts,
    firing,
    incidents,
    draw,
    charts: (query) => get(["charts", "models", name], { ...span, ...query }),
    summary: () => (summary ??= get(["models", name, "summary"], span)),
    distributions: () => get(["charts", "models", name, "distributions"], span),
  };
  const body = [modelHeading(found, firing, tab, shown), TABS[tab](view)];
  return { title: name, every: refreshEvery([found], 300), body };
}

/** The service chooses the range of a model's page. The smallest chart, of a series that every task has, gives it. */
export const chartRange = (name) =>
  get(["charts", "models", name], { ...range(), name: firstSeries({}, { family: "traffic" }), points: 10 });

export function modelHeading(model, firing, tab, shown) {
  const [reference] = model.references;
  const below = [
    taskOf(model).title,
    model.settings.owner && `owned by ${model.settings.owner}`,
    reference &&
      (reference.kind === "learning" ? "learning its reference" : `reference of ${counted(reference.rows, "row")}`),
  ];
  const links = Object.keys(TABS).map((key) => [key, modelLink(model.name, { tab: key === "health" ? null : key })]);
  if (mayOperate()) links.push(["review", reviewLink(model.name)]);
  const tabs = links.map(([key, href]) => [TAB_TITLES[key] ?? sentence(key), href, key === tab]);
  return sourceHeading("model", model, firing, shown, below, choices("tabs", "Views of this model", tabs));
}

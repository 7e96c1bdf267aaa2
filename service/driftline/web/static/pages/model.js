// One model. Its heading stays, and each tab asks only for what it shows.

import { CLASS, FEATURE, GROUP } from "../lib/alerted.js";
import { get } from "../lib/api.js";
import { checkOf } from "../lib/catalogue.js";
import { here } from "../lib/links.js";
import { incidentsOf, refreshEvery } from "../parts/health.js";
import { timeChart } from "../parts/time-chart.js";
import { features } from "./model/features.js";
import { groups } from "./model/groups.js";
import { chartRange, modelHeading } from "./model/heading.js";
import { health } from "./model/health.js";
import { quality } from "./model/quality.js";
import { whyNoSeries } from "./model/reasons.js";
import { versions } from "./model/versions.js";

const TABS = { health, quality, features, groups, versions };

export async function model(name) {
  const tab = Object.hasOwn(TABS, here().query.tab) ? here().query.tab : "health";
  const [found, shown, incidents] = await Promise.all([
    get(["models", name]),
    chartRange(name),
    incidentsOf({ model: name }),
  ]);
  const span = { from: shown.from, to: shown.to };
  const events = (await get(["events"], { model: name, ...span })).items;
  const alerts = incidents.flatMap((each) => each.alerts).filter((alert) => alert.model === name);
  const firing = alerts.filter((alert) => alert.state === "firing");

  /** A chart of this model, marked with its events, its limits and the alerts that pass the test `about`. */
  function draw(chart, lines, about, { name: wanted, slice, ...options } = {}) {
    const series = lines.find((line) => line.series)?.series;
    const limits = found.settings.limits.filter(
      (limit) => !slice && limit.series === series?.name && [null, series.subject].includes(limit.subject),
    );
    const limited = (alert) =>
      checkOf(alert.check).configured &&
      alert.subject === series?.name &&
      [undefined, series.subject].includes(CLASS(alert) ?? FEATURE(alert) ?? GROUP(alert));
    return timeChart(chart, lines, {
      events,
      limits,
      alerts: alerts.filter((alert) => about(alert) || (!slice && limited(alert))),
      nothing: whyNoSeries(wanted, chart, found),
      ...options,
    });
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
  return {
    title: name,
    every: refreshEvery([found], 300),
    body: [modelHeading(found, firing, tab, shown), TABS[tab](view)],
  };
}

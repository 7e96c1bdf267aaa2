import { get } from "../lib/api.js";
import { seriesName, testsHealth } from "../lib/catalogue.js";
import { h, prose } from "../lib/dom.js";
import { duration, exact, moment, number, percent, precise, sentence, signed } from "../lib/format.js";
import { modelLink, range } from "../lib/links.js";
import { checksCard, incidentsCard, incidentsOf, refreshEvery, sourceHeading, whyNoPoint } from "../parts/health.js";
import { isOutside, pick, timeChart } from "../parts/time-chart.js";
import { card, empty, gauge, later, table, tile, tiles } from "../parts/ui.js";
import { impactKind, impactOf } from "./incident/story.js";

export async function kpi(name) {
  const [found, chart, { incidents, alerts, firing }] = await Promise.all([
    get(["kpis", name], { limit: 1 }),
    get(["charts", "kpis", name], { ...range(), points: 1200 }),
    incidentsOf("kpi", name),
  ]);
  const events = (await get(["events"], { from: chart.from, to: chart.to })).items;
  const { aggregate, window, direction, owner, limits } = found.settings;
  const series = pick(chart, "value");
  const below = [
    aggregate ? `${sentence(aggregate)} per ${window ?? "1h"}` : "Each point as it comes",
    { up: "a rise is critical", down: "a fall is critical" }[direction],
    owner && `owned by ${owner}`,
  ];
  const note = `The band is what is normal for that ${chart.zone ? "day" : "hour and weekday"}.`;
  const nothing = whyNoPoint(found, chart) ?? "No point was sent for this range.";
  const lines = [{ series, label: name, centre: true }];
  const drawn = timeChart(chart, lines, { alerts, events, limits, height: 320, nothing });
  const body = [
    sourceHeading("kpi", found, firing, chart, below),
    series && latest(found, series, firing),
    card({ title: "Against its usual pattern", note }, drawn),
    incidentsCard("Incidents", incidents),
    h(".split", linksCard(name), checksCard(found, firing)),
  ];
  return { title: name, every: refreshEvery([found], 60), body };
}

function latest(source, series, firing) {
  const [value, low, high, usual] = ["value", "low", "high", "expected"].map((column) => series[column].at(-1));
  const [of, format] = [{ kpi: source.name }, precise(number, [value, low, high, usual])];
  const outside = isOutside(series, series.value.length - 1);
  const cost = firing.find((alert) => alert.impact != null);
  // A mean has more digits than anyone sent.
  const shown = source.settings.aggregate === "mean" ? format(value) : exact(value);
  // The check that draws the band says why there is none.
  const check = source.checks[Object.keys(source.checks).find(testsHealth)];
  const whyNoBand = check?.status === "unknown" ? prose(sentence(check.reason)) : "This point was not judged";
  const side = outside ? (value < low ? "below" : "above") : "within";
  const costNote = cost && sentence(`${impactKind(cost)} since ${moment(cost.started_at, of)}`);
  return tiles(
    tile("Latest in this range", shown, moment(series.time.at(-1), of), outside ? "critical" : ""),
    low == null
      ? tile("Expected", "Not known", whyNoBand)
      : tile("Expected", `${format(low)} to ${format(high)}`, `The value is ${side} this`),
    usual > 0 && tile("Against the usual", signed(value / usual - 1, percent), `${format(usual)} is usual then`),
    cost && tile("Impact so far", impactOf(cost), costNote, "critical"),
  );
}

function linksCard(name) {
  const note = "What it moves with once daily and weekly rhythms are removed. Association, not proof.";
  return card({ title: "Linked models", note, kind: "flush" }, later(get(["kpis", name, "links"]), links));
}

function links(page) {
  if (!page.items.length)
    return empty("No link was found", "No model's series has moved clearly with this KPI in the time that they share.");
  const rows = page.items.map((each) => [
    h("a", { href: modelLink(each.model) }, each.model),
    h("span", { title: each.detail }, seriesName(each.series, each.subject)),
    gauge(Math.abs(each.correlation), signed(+each.correlation.toFixed(2))),
    each.lag_seconds ? `${duration(1000 * each.lag_seconds)} later` : "At once",
  ]);
  return table(["Model", "Series", "Correlation", ["The KPI follows", "optional"]], rows);
}

import { get } from "../lib/api.js";
import { h, joined } from "../lib/dom.js";
import { ago, duration, moment, number, percent, sentence, signed } from "../lib/format.js";
import { link, modelLink, range } from "../lib/links.js";
import { report } from "../lib/report.js";
import { seriesName } from "../lib/words.js";
import { checksCard, failure, healthOf, incidentsCard, incidentsOf, sourceMenu } from "../parts/health.js";
import { rangePicker } from "../parts/range.js";
import { isOutside, pick, timeChart } from "../parts/time-chart.js";
import { badge, card, crumbs, empty, heading, later, meter, table, tile, tiles } from "../parts/ui.js";

export async function kpi(name) {
  const [found, chart, incidents] = await Promise.all([
    get(["kpis", name], { limit: 1 }),
    get(["charts", "kpis", name], { ...range(), points: 1200 }),
    incidentsOf({ kpi: name }),
  ]);
  const events = (await get(["events"], { from: chart.from, to: chart.to })).items;
  const alerts = incidents
    .flatMap((each) => each.alerts)
    .filter((alert) => alert.model == null && alert.subject === name);
  const firing = alerts.filter((alert) => alert.state === "firing");
  const [{ tone, word }, { aggregate, window, direction, owner, limits }, series] = [
    healthOf(found, firing),
    found.settings,
    pick(chart, "value"),
  ];
  const below = [
    aggregate ? `${sentence(aggregate)} per ${window ?? "1h"}` : "Each point as it comes",
    { up: "a rise is critical", down: "a fall is critical" }[direction],
    owner && `owned by ${owner}`,
    found.evaluated_at && !report && `evaluated ${ago(found.evaluated_at)}`,
  ];
  return {
    title: name,
    every: 60,
    body: [
      heading({
        above: crumbs(link("", range()), "Overview", "KPI"),
        title: name,
        beside: badge(tone, word),
        below: joined(below),
        aside: [rangePicker(chart), sourceMenu("kpi", name)],
      }),
      failure(found),
      series && latest(series, firing),
      card(
        { title: "Against its usual pattern", note: "The band is what is normal for that hour and weekday." },
        timeChart(chart, [{ series, label: name, centre: true }], { alerts, events, limits, height: 320 }),
      ),
      incidentsCard("Incidents", incidents),
      h(
        ".split",
        card(
          {
            title: "Linked models",
            note: "What it moves with once daily and weekly rhythms are removed. Association, not proof.",
            kind: "flush",
          },
          later(get(["kpis", name, "links"]), links),
        ),
        checksCard(found, firing),
      ),
    ],
  };
}

function latest(series, firing) {
  const [value, low, high] = [series.value.at(-1), series.low.at(-1), series.high.at(-1)];
  const [usual, outside, cost] = [
    series.expected.at(-1),
    isOutside(series, series.value.length - 1),
    firing.find((alert) => alert.impact != null),
  ];
  return tiles(
    tile("Latest in this range", number(value), moment(series.time.at(-1)), outside ? "critical" : ""),
    low == null
      ? tile("Expected", "Not known yet", "It needs more history")
      : tile(
          "Expected",
          `${number(low)} to ${number(high)}`,
          outside ? `The value is ${value < low ? "below" : "above"} this` : "The value is within this",
        ),
    usual > 0 && tile("Against the usual", signed(value / usual - 1, percent), `${number(usual)} is usual then`),
    cost && tile("Impact so far", signed(+cost.impact.toPrecision(2)), `Since ${moment(cost.started_at)}`, "critical"),
  );
}

function links(page) {
  if (!page.items.length)
    return empty("No model moves with it", "A link shows once both have enough history, and move together.");
  return table(
    ["Model", "Series", "Correlation", ["The KPI follows", "optional"]],
    page.items.map((each) => [
      h("a", { href: modelLink(each.model) }, each.model),
      h("span", { title: each.detail }, seriesName(each.series, each.subject)),
      h("span.gauge", meter(Math.abs(each.correlation)), signed(+each.correlation.toFixed(2))),
      each.lag_seconds ? `${duration(1000 * each.lag_seconds)} later` : "At once",
    ]),
  );
}

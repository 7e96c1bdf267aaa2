// Everything that is watched, worst first.

import { all, get, seesPart, session } from "../lib/api.js";
import { firstSeries, formatOf, metricOf, seriesOf } from "../lib/catalogue.js";
import { fill, h, joined, prose } from "../lib/dom.js";
import { counted, moment, precise, zoned } from "../lib/format.js";
import { kpiLink, link, modelLink, range, root } from "../lib/links.js";
import { report } from "../lib/report.js";
import { healthOf, refreshEvery } from "../parts/health.js";
import { incidentList, mostSevereFirst } from "../parts/incident-list.js";
import { rangePicker } from "../parts/range.js";
import { sparkline } from "../parts/sparkline.js";
import { pick } from "../parts/time-chart.js";
import { badge, card, empty, heading, later, longList, some } from "../parts/ui.js";

export async function overview() {
  const wanted = report ? {} : { state: "firing" };
  const [models, kpis, incidents] = await Promise.all([all(["models"]), all(["kpis"]), all(["incidents"], wanted)]);
  if (!models.length && !kpis.length) return { title: "Welcome", body: seesPart() ? noneYet() : welcome(), every: 5 };

  const firing = Map.groupBy(
    incidents.flatMap((each) => each.alerts).filter((alert) => alert.state === "firing"),
    (alert) => (alert.model == null ? `kpis ${alert.subject}` : `models ${alert.model}`),
  );
  const entry = (kind, source, alerts = []) => ({ kind, source, alerts, ...healthOf(source, alerts) });
  const rated = (kind, sources) =>
    sources
      .map((source) => entry(kind, source, firing.get(`${kind} ${source.name}`)))
      .sort((a, b) => a.rank - b.rank || b.alerts.length - a.alerts.length);
  const groups = [
    ["Models", rated("models", models)],
    ["KPIs", rated("kpis", kpis)],
  ].filter(([, each]) => each.length);
  const lists = h(".stack");
  const show = (text) => fill(lists, groups.map(listOf(text.toLowerCase())));
  const filter = h("input", {
    type: "search",
    placeholder: "Filter by name or owner",
    "aria-label": "Filter",
    oninput: (event) => show(event.target.value),
  });

  const worstFirst = groups.flatMap(([, each]) => each).sort((a, b) => a.rank - b.rank);
  const tally = Map.groupBy(worstFirst, (each) => each.word);
  const badges = [...tally].map(([word, each]) => badge(each[0].tone, `${each.length} ${word.toLowerCase()}`));
  const counts = [models.length > 0 && counted(models.length, "model"), kpis.length > 0 && counted(kpis.length, "KPI")];
  const state = incidents.length ? `${counted(incidents.length, "incident")} firing` : "Nothing is firing";
  return {
    title: report ? "Replay" : "Overview",
    every: refreshEvery([...models, ...kpis], 30),
    body: [
      heading({
        title: report
          ? `This replay raised ${incidents.length ? counted(incidents.length, "incident") : "no alerts"}`
          : `${state}${seesPart() ? " in your models" : ""}`,
        below: report
          ? `${report.read}, from ${moment(report.start)} to ${zoned(report.end)}. States are as of its end.`
          : h("span.line", h("span", "Watching ", joined(counts, " and ")), badges),
        aside: [models.length + kpis.length > 8 && filter, rangePicker()],
      }),
      incidents.length > 0 &&
        card(
          { title: "Incidents", aside: h("a", { href: link("incidents") }, "All incidents"), kind: "flush" },
          some(mostSevereFirst(incidents), 5, incidentList),
        ),
      show(""),
    ],
  };
}

/** Gives a function that lists those of a group whose name or owner holds this text. */
const listOf =
  (text) =>
  ([title, entries]) => {
    const matches = ({ source }) => `${source.name} ${source.settings.owner ?? ""}`.toLowerCase().includes(text);
    const found = entries.filter(matches);
    return card({ title, kind: "flush" }, found.length ? longList(found, 15, row) : empty("None matches"));
  };

/** A model's sparklines: its traffic, and the best sign of its quality. Each is a list of names in order of choice. */
function modelTrends(model) {
  const main = firstSeries(model, { is_main: true });
  const quality = [main, firstSeries(model, { estimates: main }), ...seriesOf(model, { family: "output" })];
  return [[firstSeries(model, { family: "traffic" })], quality.filter(Boolean)];
}

function row(entry) {
  const { kind, source, tone, word, detail } = entry;
  const isModel = kind === "models";
  const wanted = isModel ? modelTrends(source) : [["value"]];
  const query = { ...range(), points: 200, name: isModel ? wanted.flat() : null };
  entry.chart ??= get(["charts", kind, source.name], query);
  const about = isModel
    ? source.task
    : source.settings.aggregate && `${source.settings.aggregate} per ${source.settings.window ?? "1h"}`;
  const trends = (chart) =>
    wanted.map((names) => trend(chart, names.map((name) => pick(chart, name)).find(Boolean), entry));
  const title = h("a.whole", { href: (isModel ? modelLink : kpiLink)(source.name) }, source.name);
  return h(
    "li.source",
    h(".what", title, h("p.note", joined([about, source.settings.owner]))),
    h(".state", badge(tone, word), h("p.note", { title: detail.replaceAll("`", "") }, prose(detail))),
    h(".trends", later(entry.chart, trends, 40)),
  );
}

function trend(chart, series, { source, alerts, tone }) {
  if (!series) return h(".trend");
  const onsets = alerts
    .filter((alert) => series.name === "value" || (alert.subject === series.name && !alert.labels.slice))
    .map((alert) => Date.parse(alert.started_at));
  const { family, short_title, title } = metricOf(series.name);
  const ofModel = family === "traffic" ? `Rows per ${source.settings.window}` : (short_title ?? title);
  const latest = ["value", "low", "high"].map((line) => series[line].at(-1));
  const format = precise(formatOf(series.name), latest);
  return h(
    `.trend.${tone}`,
    h("div", h("span.note", series.name === "value" ? "Latest" : ofModel), h("b", format(latest[0]))),
    sparkline(chart, series, Math.min(...onsets)),
  );
}

const noneYet = () =>
  card(
    { kind: "alone" },
    empty("Your models have sent no rows yet", "Your token is for ", session.me.models.join(", "), "."),
  );

function welcome() {
  const token = session.me.tokens_required ? `  -H "Authorization: Bearer $DRIFTLINE_TOKEN" \\\n` : "";
  const address = location.origin + root;
  const first = `curl ${address}v1/models/my-model/predictions \\\n${token}  -H 'Content-Type: application/json' \\\n  -d '{"id": "p-1", "prediction": 1, "score": 0.83, "features": {"age": 41}}'`;
  const step = (title, text, command) => h("li", h("h2", title), h("p.note", text), h("pre", { tabindex: 0 }, command));
  const steps = [
    step("Send a prediction", "From your serving code, or from a terminal:", first),
    step(
      "Add a reference",
      "Rows from a healthy period let the checks start at once. Without them, Driftline learns from the first days.",
      `driftline send reference reference.csv --model my-model --url ${address.slice(0, -1)}`,
    ),
    step(
      "Or look around first",
      "The demo has models, weeks of history and an incident.",
      "driftline demo --port 8471",
    ),
  ];
  const below = "A model is created by its first row. This page changes when one arrives.";
  return h(".welcome", heading({ title: "Nothing to watch yet", below }), card({}, h("ol.steps", steps)));
}

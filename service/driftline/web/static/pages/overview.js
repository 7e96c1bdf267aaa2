// Everything that is watched, worst first.

import { isFiring, sourceOf } from "../lib/alerts.js";
import { all, get, seesPart, session } from "../lib/api.js";
import { firstSeries, formatOf, metricOf, seriesOf } from "../lib/catalogue.js";
import { fill, h, joined, prose, svg } from "../lib/dom.js";
import { counted, moment, precise, zoned } from "../lib/format.js";
import { kpiLink, link, modelLink, range, root } from "../lib/links.js";
import { report } from "../lib/report.js";
import { healthOf, incidentsCard, refreshEvery } from "../parts/health.js";
import { mostSevereFirst } from "../parts/incident-list.js";
import { rangePicker } from "../parts/range.js";
import { pick } from "../parts/time-chart.js";
import { badge, card, empty, heading, later, longList } from "../parts/ui.js";

const [WIDTH, HEIGHT, MOST_POINTS] = [160, 32, 200]; // Of a sparkline.

export async function overview() {
  const wanted = report ? {} : { state: "firing" };
  const [models, kpis, incidents] = await Promise.all([all(["models"]), all(["kpis"]), all(["incidents"], wanted)]);
  if (!models.length && !kpis.length) return { title: "Welcome", body: welcome(), every: 5 };

  const open = incidents.flatMap((each) => each.alerts).filter(isFiring);
  const firing = Map.groupBy(open, (alert) => `${alert.model == null ? "kpis" : "models"} ${sourceOf(alert)}`);
  const entry = (kind, source, alerts = []) => ({ kind, source, alerts, ...healthOf(source, alerts) });
  const rated = (kind, sources) =>
    sources
      .map((source) => entry(kind, source, firing.get(`${kind} ${source.name}`)))
      .sort((a, b) => a.rank - b.rank || b.alerts.length - a.alerts.length);
  const [ratedModels, ratedKpis] = [rated("models", models), rated("kpis", kpis)];
  const lists = h(".stack");
  const show = (text) => fill(lists, listOf("Models", ratedModels, text), listOf("KPIs", ratedKpis, text));
  const filter = h("input", { type: "search", placeholder: "Filter by name or owner", "aria-label": "Filter" });
  filter.oninput = () => show(filter.value.toLowerCase());

  const worstFirst = [...ratedModels, ...ratedKpis].sort((a, b) => a.rank - b.rank);
  const tally = Map.groupBy(worstFirst, (each) => each.word);
  const badges = [...tally].map(([word, each]) => badge(each[0].tone, `${each.length} ${word.toLowerCase()}`));
  const counts = [models.length > 0 && counted(models.length, "model"), kpis.length > 0 && counted(kpis.length, "KPI")];
  const state = incidents.length ? `${counted(incidents.length, "incident")} firing` : "Nothing is firing";
  const title = report
    ? `This replay raised ${incidents.length ? counted(incidents.length, "incident") : "no alerts"}`
    : `${state}${seesPart() ? " in your models" : ""}`;
  const below = report
    ? `${report.read}, from ${moment(report.start)} to ${zoned(report.end)}. States are as of its end.`
    : h("span.line", h("span", "Watching ", joined(counts, " and ")), badges);
  const body = [
    heading({ title, below, aside: [models.length + kpis.length > 8 && filter, rangePicker()] }),
    incidentsCard("Incidents", mostSevereFirst(incidents), h("a", { href: link("incidents") }, "All incidents")),
    show(""),
  ];
  return { title: report ? "Replay" : "Overview", every: refreshEvery([...models, ...kpis], 30), body };
}

/** Lists those whose name or owner holds this text. */
function listOf(title, entries, text) {
  if (!entries.length) return null;
  const matches = ({ source }) => `${source.name} ${source.settings.owner ?? ""}`.toLowerCase().includes(text);
  const found = entries.filter(matches);
  return card({ title, kind: "flush" }, found.length ? longList(found, 15, row) : empty("None matches"));
}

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
  const { aggregate, window, owner } = source.settings;
  const about = isModel ? source.task : aggregate && `${aggregate} per ${window ?? "1h"}`;
  const trends = (chart) =>
    wanted.map((names) => trend(chart, names.map((name) => pick(chart, name)).find(Boolean), entry));
  const title = h("a.whole", { href: (isModel ? modelLink : kpiLink)(source.name) }, source.name);
  return h(
    "li.source",
    h(".what", title, h("p.note", joined([about, owner]))),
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
  const value = h("div", h("span.note", series.name === "value" ? "Latest" : ofModel), h("b", format(latest[0])));
  return h(`.trend.${tone}`, value, sparkline(chart, series, Math.min(...onsets)));
}

function welcome() {
  const own = session.me.models?.join(", ");
  if (seesPart())
    return card({ kind: "alone" }, empty("Your models have sent no rows yet", "Your token is for ", own, "."));
  const token = session.me.tokens_required ? `  -H "Authorization: Bearer $DRIFTLINE_TOKEN" \\\n` : "";
  const address = location.origin + root;
  const first = `curl ${address}v1/models/my-model/predictions \\\n${token}  -H 'Content-Type: application/json' \\\n  -d '{"id": "p-1", "prediction": 1, "score": 0.83, "features": {"age": 41}}'`;
  const demo = "driftline demo --port 8471";
  const step = (title, text, command) => h("li", h("h2", title), h("p.note", text), h("pre", { tabindex: 0 }, command));
  const steps = [
    step("Send a prediction", "From your serving code, or from a terminal:", first),
    step(
      "Add a reference",
      "Rows from a healthy period let the checks start at once. Without them, Driftline learns from the first days.",
      `driftline send reference reference.csv --model my-model --url ${address.slice(0, -1)}`,
    ),
    step("Or look around first", "The demo has models, weeks of history and an incident.", demo),
  ];
  const below = "A model is created by its first row. This page changes when one arrives.";
  return h(".welcome", heading({ title: "Nothing to watch yet", below }), card({}, h("ol.steps", steps)));
}

/** A series at a glance, coloured from the `onset` of an alert. A page may have more of them than Plotly could draw. */
function sparkline({ from, to }, series, onset = Infinity) {
  const { time, values } = smoothed(series);
  const [start, end] = [Date.parse(from), Date.parse(to)];
  const known = values.filter((value) => value != null);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const x = (at) => (2 + ((WIDTH - 4) * (time[at] - start)) / (end - start)).toFixed(1);
  const y = (value) =>
    (high > low ? HEIGHT - 2 - ((HEIGHT - 4) * (value - low)) / (high - low) : HEIGHT / 2).toFixed(1);
  function path(within) {
    const shown = (at) => values[at] != null && within(at);
    const step = (value, at) => (shown(at - 1) ? `L${x(at)} ${y(value)}` : `M${x(at)} ${y(value)}h0`);
    return values.map((value, at) => (shown(at) ? step(value, at) : "")).join("");
  }
  const box = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": true };
  const [before, during] = [path((at) => time[at] < onset), path((at) => (time[at + 1] ?? time[at]) >= onset)];
  return svg("svg.sparkline", box, svg("path", { d: before }), svg("path.alerted", { d: during }));
}

/** More points than pixels would be a blot. */
function smoothed({ time, value }) {
  const size = time.length <= MOST_POINTS ? 1 : Math.ceil(time.length / (MOST_POINTS / 2));
  const starts = time.map((_, at) => at).filter((at) => at % size === 0);
  const mean = (known) => (known.length ? known.reduce((a, b) => a + b) / known.length : null);
  const values = starts.map((at) => mean(value.slice(at, at + size).filter((each) => each != null)));
  return { time: starts.map((at) => time[at]), values };
}

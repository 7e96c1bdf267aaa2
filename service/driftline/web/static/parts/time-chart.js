// Series over time, with their expected band, the owner's limits, alerts and deploys.

import { formatOf, metricOf, seriesName } from "../lib/catalogue.js";
import { h } from "../lib/dom.js";
import { counted, day, exact, fromWallClock, hour, isShare, moment, precise, wallClock, zoned } from "../lib/format.js";
import { go, withRange } from "../lib/links.js";
import { report } from "../lib/report.js";
import { guide, inert, key, plot, tooltipRow } from "./plot.js";
import { empty } from "./ui.js";

const MOST_EVENTS = 40;
const DAY = 864e5;
const MIDNIGHT = "0000-00-00T00:00:00";
const COLOURS = ["series", "second", "third", "fourth", "reference"];
// The families of metrics whose axis starts at zero.
const FROM_ZERO = ["traffic", "coverage", "feature_distance", "feature_gaps", "groups"];
const ABOVE_PLOT = { yref: "paper", y: 1, yanchor: "bottom", showarrow: false };
const FULL_HEIGHT = { type: "line", yref: "paper", y0: 0, y1: 1 };
const BAND = { mode: "none", fill: "toself", hoverinfo: "skip" };
const SPIKE = { showspikes: true, spikemode: "across", spikethickness: -1, spikedash: "solid" };
const TICKS = [
  { dtickrange: [null, 59_999], value: "%H:%M:%S" },
  { dtickrange: [60_000, 86_399_999], value: "%H:%M\n%-d %b" },
  { dtickrange: [86_400_000, 27 * 86_400_000], value: "%-d %b" },
  { dtickrange: [27 * 86_400_000, null], value: "%b %Y" },
];

/** With no subject, the first of that name. */
export const pick = (chart, name, subject) =>
  chart.series.find((each) => each.name === name && (subject === undefined || each.subject === subject));

export const subjectsOf = (chart, name) =>
  chart.series.filter((each) => each.name === name).map((each) => each.subject);

/** A line for each of the first few subjects of one metric. */
export const linesOf = (chart, name, subjects) =>
  subjects
    .slice(0, COLOURS.length)
    .map((subject, at) => ({ series: pick(chart, name, subject), label: subject, colour: COLOURS[at], band: false }));

/**
 * Each line is `{ series, label, colour, band, centre }`. `band` says what its low and high are, or is false to leave
 * them out. `centre` adds what is usual, against which a small, lasting change shows while still inside the band.
 * `nothing` says why there is no line. A chart with a `zone` is one of dates, and is drawn in that zone.
 */
export function timeChart(chart, lines, { alerts, events, limits, height = 200, nothing }) {
  const { from, to, window, zone } = chart;
  const shown = lines
    .filter((line) => line.series)
    .map((line) => ({ colour: "series", band: "Expected", label: seriesName(line.series.name), ...line }))
    .map((line) => ({ ...line, series: placed(line.series, window, zone) }));
  if (!shown.length)
    return h(".blank", { style: { height: `${height + 28}px` } }, empty("Nothing in this range", nothing));
  const [start, end] = [Date.parse(from), Date.parse(to)];
  const format = formatOf(shown[0].series.name, shown[0].series.subject != null);
  const asSent = shown[0].series.name === "value" && !window ? exact : null;
  const banded = shown.filter((line) => line.band && line.series.low.some((low) => low != null));
  const centred = banded.filter((line) => line.centre);
  const alertSpans = merged(alerts, start, end);
  const marked = events
    .map(({ timestamp, text }) => ({ time: Date.parse(timestamp), text }))
    .filter(({ time }) => start <= time && time <= end)
    .slice(0, MOST_EVENTS);
  const bounds = limits.flatMap((limit) => [limit.min, limit.max]).filter((bound) => bound != null);
  const wall = (time) => wallClock(time, zone);
  const xOf = (series) => series.x.map((time) => wall(Math.min(time, end)));
  const margin = zone ? DAY / 2 : 0; // Or the first date and the last would lie on the frame.

  function figure(colour, width) {
    const stroke = (name, thickness, dash) => ({ color: colour(name), width: thickness, dash });
    const dots = (series, test, name) => {
      const only = (values) => values.filter((_, at) => test(series, at));
      const marker = { color: colour(name), size: 4.5 };
      return { ...guide(only(xOf(series)), only(series.value)), mode: "markers", marker, cliponaxis: false };
    };
    const area = (series, name) => ({ ...BAND, ...outline(xOf(series), series), fillcolor: colour(`${name}-band`) });
    const curve = (series, name) => {
      const line = stroke(name, series.time.length > width / 2.5 ? 1.1 : 1.7);
      return { x: xOf(series), y: series.value, mode: "lines", line };
    };
    const traces = [
      ...banded.map((line) => area(line.series, line.colour)),
      ...centred.map(({ series }) => guide(xOf(series), series.expected, stroke("faint", 1, "3px,2px"))),
      ...shown.map((line, meta) => ({ meta, ...curve(line.series, line.colour) })),
      ...shown.map((line) => dots(line.series, isAlone, line.colour)),
      ...banded
        .filter(({ band, series }) => band === "Expected" && outsiders(series) < width / 10)
        .map((line) => dots(line.series, isOutside, "critical-mark")),
      // Unseen, and there so that the axis reaches the limits.
      { x: bounds.map(() => wall(start)), y: bounds, mode: "markers", opacity: 0, hoverinfo: "skip" },
    ];
    const fullHeight = (x0, x1, line) => ({ ...FULL_HEIGHT, x0: wall(x0), x1: wall(x1), line });
    const shade = (severity) => ({ type: "rect", fillcolor: colour(`${severity}-shade`), layer: "below" });
    const fullWidth = (y, line) => ({ type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line });
    const shapes = [
      ...alertSpans.flatMap(({ start, end, severity }) => [
        { ...fullHeight(start, end, { width: 0 }), ...shade(severity) },
        { ...fullHeight(start, end, stroke(`${severity}-mark`, 2.5)), y0: 1 },
      ]),
      ...marked.map(({ time }) => fullHeight(time, time, stroke("event", 1.2, "3px,3px"))),
      ...bounds.map((y) => fullWidth(y, stroke("critical-mark", 1, "6px,4px"))),
    ];
    const rangemode = FROM_ZERO.includes(metricOf(shown[0].series.name).family) ? "tozero" : "normal";
    const layout = {
      shapes,
      annotations: eventLabels(marked, start, end, width, colour("event"), wall),
      margin: { t: marked.length ? 20 : 8 },
      hoverdistance: width / 4,
      dragmode: matchMedia("(pointer: fine)").matches && "zoom",
      xaxis: {
        type: "date",
        range: [wall(start - margin), wall(end + margin)],
        fixedrange: false,
        nticks: Math.max(4, Math.round(width / 95)),
        tickangle: 0,
        tickformatstops: TICKS,
        ...(zone && end - start < 14 * DAY && { dtick: DAY * Math.ceil((end - start) / DAY / (width / 95)) }),
        ...SPIKE,
        spikecolor: colour("faint"),
      },
      yaxis: { tickformat: isShare(format) ? ".6~%" : undefined, exponentformat: "B", rangemode },
    };
    return { traces, layout };
  }

  function tooltip(hovered) {
    const found = hovered
      .map((point) => [shown[point.data.meta], point.pointIndex])
      .sort(([a], [b]) => shown.indexOf(a) - shown.indexOf(b));
    const time = found[0][0].series.time[found[0][1]];
    const near = marked.filter((event) => Math.abs(event.time - time) <= Math.max(window, (end - start) / 100));
    const [first, last] = found[0][0].series.pooled[found[0][1]] ?? [time, time];
    return [
      h("strong", period(first, last, window, zone)),
      found.map(([{ series, label, colour, band }, at]) => {
        const [value, low, high, pool] = ["value", "low", "high", "pooled"].map((column) => series[column][at]);
        const fine = precise(format, [value, low, high]);
        const ownPeriod = pool && (pool[0] !== first || pool[1] !== last) && period(pool[0], pool[1], window, zone);
        return [
          tooltipRow(key("line", colour, label), (asSent ?? fine)(value)),
          pool && h("span.note", `${counted(pool[2], "row")} pooled${ownPeriod ? `, ${ownPeriod}` : ""}`),
          band && low != null && tooltipRow(key("area", `${colour}-band`, band), `${fine(low)} to ${fine(high)}`),
        ];
      }),
      near.slice(0, 3).map((event) => key("dashes", "event", event.text)),
    ];
  }

  const legend = [
    shown.map((line) => key("line", line.colour, line.label)),
    banded.map((line) => key("area", `${line.colour}-band`, line.band)),
    centred.length > 0 && key("dashes", "faint", "Usual"),
    alertSpans.length > 0 && key("span", `${alertSpans[0].severity}-mark`, "Alert"),
    marked.length > 0 && key("dashes", "event", "Event"),
    bounds.length > 0 && key("dashes", "critical-mark", "Limit"),
    shown.some((line) => line.series.pooled.some(Boolean)) && h("span", "Windows with few rows are pooled"),
  ];
  // Plotly leaves out the parts of a time that are zero.
  const local = (text) => fromWallClock((text.replace(" ", "T") + MIDNIGHT.slice(text.length)).slice(0, 19), zone);
  const zoom = (left, right) => report || go(withRange({ from: local(left), to: local(right) }), { stay: true });
  const label = `${shown[0].label} from ${zone ? day(start, zone) : moment(start)} to ${zone ? day(end - 1, zone) : moment(end)}; the last value is ${format(shown[0].series.value.at(-1))}`;
  return plot({ label, height, legend, figure, tooltip, zoom });
}

/**
 * With `x`, where each point is drawn. A window's is its middle, so that a change does not seem to come before the deploy
 * that caused it. A date's is its tick. A pooled point is there twice, at each end of the time that it covers.
 */
function placed(series, window, zone) {
  const middle = (time) => (zone ? time : time + window / 2);
  const times = series.time.map((time, at) => series.pooled[at]?.slice(0, 2) ?? [time]);
  const repeated = (name) => [name, times.flatMap((each, at) => each.map(() => series[name][at]))];
  const columns = ["time", "value", "low", "high", "expected", "pooled"].map(repeated);
  return { ...series, ...Object.fromEntries(columns), x: times.flat().map(middle) };
}

/** What a point covers, from the start of its first window to the end of its last. */
function period(first, last, window, zone) {
  if (zone) {
    // Half a day back from the end is the last date, however the clocks changed.
    const dates = [first, last + Math.max(window - DAY / 2, 0)].map((time) => day(time, zone));
    return [...new Set(dates)].join(" to ");
  }
  if (!window) return zoned(first);
  return `${moment(first)} to ${last + window - first < DAY ? hour(last + window) : moment(last + window)}`;
}

export const isOutside = ({ value, low, high }, at) => low[at] != null && (value[at] < low[at] || value[at] > high[at]);
const outsiders = (series) => series.value.filter((_, at) => isOutside(series, at)).length;
const isAlone = ({ value, pooled }, at) =>
  !pooled[at] && (value.length <= 12 || (value[at - 1] == null && value[at + 1] == null));

/** A band as closed shapes, one for each stretch that has one. */
function outline(times, { low, high }) {
  const [x, y] = [[], []];
  for (let first = 0, at = 0; at <= times.length; at++) {
    if (low[at] != null) continue;
    if (at > first) {
      x.push(...times.slice(first, at), ...times.slice(first, at).reverse(), null);
      y.push(...high.slice(first, at), ...low.slice(first, at).reverse(), null);
    }
    first = at + 1;
  }
  return { x, y };
}

/** Overlapping alerts would shade a chart darker and darker. */
function merged(alerts, start, end) {
  const spans = alerts
    .map((alert) => ({
      start: Math.max(Date.parse(alert.started_at), start),
      end: Math.min(Date.parse(alert.resolved_at) || end, end),
      severity: alert.severity,
    }))
    .filter((span) => span.start < span.end)
    .sort((a, b) => a.start - b.start);
  const kept = [];
  for (const span of spans) {
    const last = kept.at(-1);
    if (last && span.start <= last.end) {
      last.end = Math.max(last.end, span.end);
      if (span.severity === "critical") last.severity = "critical";
    } else kept.push(span);
  }
  return kept;
}

/** Newest first, as many as fit side by side. */
function eventLabels(events, start, end, width, color, wall) {
  const labels = [];
  let free = Infinity;
  for (const event of events) {
    const at = ((event.time - start) / (end - start)) * (width - 52);
    const text = inert(event.text, Math.min(40, Math.floor(width / 13)));
    const [length, leftward] = [6 * Math.min(event.text.length, 40, width / 13), at > width / 2];
    if (at + (leftward ? 0 : length) > free) continue;
    free = at - (leftward ? length : 0) - 12;
    labels.push({ ...ABOVE_PLOT, text, x: wall(event.time), xanchor: leftward ? "right" : "left", font: { color } });
  }
  return labels;
}

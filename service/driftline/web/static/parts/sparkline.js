import { svg } from "../lib/dom.js";
import { isOutside } from "./time-chart.js";

const [WIDTH, HEIGHT] = [160, 32];

/** A series at a glance. There may be hundreds on a page, which is too many for Plotly. */
export function sparkline({ from, to }, series) {
  const [start, end] = [Date.parse(from), Date.parse(to)];
  const values = [...series.value, ...series.low, ...series.high].filter((value) => value != null);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const x = (at) => (2 + ((WIDTH - 4) * (series.time[at] - start)) / (end - start)).toFixed(1);
  const y = (value) => (high > low ? HEIGHT - 2 - ((HEIGHT - 4) * (value - low)) / (high - low) : HEIGHT / 2).toFixed(1);
  const path = (step) => series.value.map((value, at) => (value == null ? "" : step(at, `${x(at)} ${y(value)}`))).join("");
  const line = path((at, place) => (series.value[at - 1] == null ? `M${place}h0` : `L${place}`));
  const outside = path((at, place) => (isOutside(series, at) ? `M${place}h0` : ""));
  const box = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": true };
  return svg("svg.sparkline", box, svg("path", { d: line }), svg("path.outside", { d: outside }));
}

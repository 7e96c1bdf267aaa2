import { svg } from "../lib/dom.js";

const [WIDTH, HEIGHT, MOST_POINTS] = [160, 32, 200];

/** A series at a glance, coloured from the `onset` of an alert. A page may have more of them than Plotly could draw. */
export function sparkline({ from, to }, series, onset = Infinity) {
  const { time, values } = smoothed(series);
  const [start, end] = [Date.parse(from), Date.parse(to)];
  const known = values.filter((value) => value != null);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const x = (at) => (2 + ((WIDTH - 4) * (time[at] - start)) / (end - start)).toFixed(1);
  const y = (value) =>
    (high > low ? HEIGHT - 2 - ((HEIGHT - 4) * (value - low)) / (high - low) : HEIGHT / 2).toFixed(1);
  const path = (shown) =>
    values
      .map((value, at) => {
        if (value == null || !shown(at)) return "";
        return values[at - 1] == null || !shown(at - 1) ? `M${x(at)} ${y(value)}h0` : `L${x(at)} ${y(value)}`;
      })
      .join("");
  const box = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": true };
  const [before, during] = [path((at) => time[at] < onset), path((at) => (time[at + 1] ?? time[at]) >= onset)];
  return svg("svg.sparkline", box, svg("path", { d: before }), svg("path.alerted", { d: during }));
}

/** More points than pixels would be a blot. */
function smoothed({ time, value }) {
  const size = time.length <= MOST_POINTS ? 1 : Math.ceil(time.length / (MOST_POINTS / 2));
  const starts = time.map((_, at) => at).filter((at) => at % size === 0);
  const mean = (known) => (known.length ? known.reduce((a, b) => a + b) / known.length : null);
  return {
    time: starts.map((at) => time[at]),
    values: starts.map((at) => mean(value.slice(at, at + size).filter((each) => each != null))),
  };
}

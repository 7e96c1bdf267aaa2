// How values are spread, as bars beside the reference's.

import { h } from "../lib/dom.js";
import { cell, number, percent } from "../lib/format.js";
import { inert, key, plot, tooltipRow } from "./plot.js";
import { empty } from "./ui.js";

/** Categories whose names have more letters than this between them are listed downwards, where each has a line. */
const MOST_LETTERS_ACROSS = 40;
const LINE_HEIGHT = 17;
const LETTER_WIDTH = 6.5;

function nameOf(bin, short) {
  if (!Array.isArray(bin)) return bin ?? "(others)";
  const [low, high] = bin.map((edge) => (Math.abs(edge) >= 1e6 && short ? number(edge) : cell(edge)));
  return bin[0] == null ? `< ${high}` : bin[1] == null ? `≥ ${low}` : short ? low : `${low} to ${high}`;
}

/** Shares of all rows, so that values going missing show as plainly as values moving. */
function withMissing({ bins, shares, unusable }) {
  if (!unusable?.some((share) => share > 0)) return { bins, shares };
  const scaled = (missing, side) =>
    missing != null && [...bins.map((_, at) => (shares[side]?.[at] ?? 0) * (1 - missing)), missing];
  return { bins: [...bins, "(missing)"], shares: unusable.map(scaled) };
}

export function spreadChart(spread, title, { now = "This range", height = 200 } = {}) {
  const { bins, shares } = withMissing(spread);
  const sides = [
    { label: "Reference", colour: "reference", shares: shares[0] },
    { label: now, colour: "series", shares: shares[1] },
  ].filter((side) => side.shares);
  if (!sides.length) return empty("No values to show", "There are too few rows in this range.");
  const places = bins.map((_, at) => at);

  const numeric = Array.isArray(bins[0]);
  const longest = Math.max(...bins.map((bin) => nameOf(bin, true).length));
  const down = !numeric && longest * bins.length > MOST_LETTERS_ACROSS;

  function figure(colour, width) {
    const every = numeric ? Math.ceil((longest + 1) / ((width - 52) / bins.length / LETTER_WIDTH)) : 1;
    // Counted from the right, so that the open bin, where a broken value lands, always has its label.
    const tickvals = places.filter((at) => (bins.length - 1 - at) % every === 0);
    const room = down ? Math.floor((0.55 * width) / LETTER_WIDTH) : MOST_LETTERS_ACROSS;
    const ticktext = tickvals.map((at) => inert(nameOf(bins[at], true), room));
    const names = { tickvals, ticktext, tickangle: 0, ticklabeloverflow: "allow" };
    const shares = { tickformat: ".6~%" };
    const traces = sides.map((side) => ({
      type: "bar",
      ...(down ? { orientation: "h", x: side.shares, y: places } : { x: places, y: side.shares }),
      marker: { color: colour(side.colour), cornerradius: 2 },
    }));
    const xaxis = down ? { ...shares, showgrid: true, nticks: 5 } : names;
    const yaxis = down ? { ...names, autorange: "reversed", showgrid: false } : shares;
    const gaps = { margin: { r: 20 }, bargap: bins.length < 5 ? 0.55 : 0.25, bargroupgap: 0.08 };
    return { traces, layout: { ...gaps, hovermode: down ? "y" : "x", xaxis, yaxis } };
  }

  const tooltip = ([{ pointIndex }]) => [
    h("strong", nameOf(bins[pointIndex])),
    sides.map((side) => tooltipRow(key("area", side.colour, side.label), percent(side.shares[pointIndex]))),
  ];
  if (down) height = Math.max(height, LINE_HEIGHT * bins.length + 32);
  const legend = sides.map((side) => key("area", side.colour, side.label));
  return plot({ label: `${title}, beside the reference`, height, legend, figure, tooltip });
}

// What all charts share. Plotly draws the marks; legends and tooltips are ours, because it reads markup in text.

import { fill, h } from "../lib/dom.js";

const AXIS = { zeroline: false, fixedrange: true, automargin: true };
const [LEFT, RIGHT] = ["xaxis.range[0]", "xaxis.range[1]"];

let library;

function plotly() {
  library ??= new Promise((resolve, reject) => {
    if (window.Plotly) return resolve(window.Plotly);
    const src = new URL("../plotly.min.js", import.meta.url);
    document.head.append(h("script", { src, onload: () => resolve(window.Plotly), onerror: reject }));
  });
  return library;
}

/** For the little text that Plotly must draw itself. */
export function inert(text, longest) {
  const letters = [...text];
  const short = letters.length > longest ? `${letters.slice(0, longest - 1).join("")}…` : text;
  return short.replace(/[&<>%]/g, (mark) => `&#${mark.charCodeAt(0)};`);
}

class Plot extends HTMLElement {
  async connectedCallback() {
    const Plotly = await plotly().catch(() => null);
    if (!Plotly) {
      library = undefined;
      return fill(this, h("p.note", "The chart library could not be loaded. Load the page again."));
    }
    if (!this.isConnected) return;
    const [canvas, tip, swatch] = [h("div"), h(".tooltip", { hidden: true }), h("i")];
    fill(this, canvas, tip, swatch);
    // The browser works a colour out for the present theme.
    const colour = (name) => ((swatch.style.color = `var(--${name})`), getComputedStyle(swatch).color);
    const { traces, layout } = this.figure(colour, this.clientWidth);
    const axis = { ...AXIS, gridcolor: colour("grid"), linecolor: colour("line") };
    const nticks = Math.max(4, Math.round(this.clientHeight / 40));
    const whole = {
      width: this.clientWidth,
      height: this.clientHeight,
      font: { family: getComputedStyle(this).fontFamily, size: 11, color: getComputedStyle(this).color },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      showlegend: false,
      hovermode: "x",
      dragmode: false,
      ...layout,
      margin: { l: 44, r: 8, t: 8, b: 24, ...layout.margin },
      xaxis: { ...axis, showgrid: false, showline: true, ticklabelstandoff: 4, ...layout.xaxis },
      yaxis: { ...axis, nticks, ticklabelstandoff: 6, ...layout.yaxis },
    };
    const config = { displayModeBar: false, showTips: false, typesetMath: false, doubleClick: "reset" };
    const data = traces.map((trace) => ({ hoverinfo: "none", ...trace }));
    await Plotly.newPlot(canvas, { data, layout: whole, config });
    if (!this.isConnected) return;
    canvas.on("plotly_hover", ({ points, event }) => {
      fill(tip, this.tooltip(points)).hidden = false;
      const x = event.clientX - this.getBoundingClientRect().left || 0;
      tip.style.left = `${Math.max(0, x > this.clientWidth / 2 ? x - tip.offsetWidth - 14 : x + 14)}px`;
    });
    canvas.on("plotly_unhover", () => (tip.hidden = true));
    canvas.on("plotly_relayout", (change) => LEFT in change && this.zoom?.(change[LEFT], change[RIGHT]));
    this.watcher = new ResizeObserver(() => {
      if (this.clientWidth && this.clientWidth !== canvas.layout.width)
        Plotly.relayout(canvas, { width: this.clientWidth });
    });
    this.watcher.observe(this);
    this.release = () => Plotly.purge(canvas);
  }

  disconnectedCallback() {
    this.watcher?.disconnect();
    // Plotly may still be at work on the drag that led away from this page.
    if (this.release) setTimeout(this.release, 1000);
  }
}
customElements.define("x-plot", Plot);

export const key = (mark, colour, text) =>
  h("span.key", h(`i.${mark}`, { style: { color: `var(--${colour})` } }), text);
export const tooltipRow = (label, value) => h(".tooltip-row", h("span", label), h("b", value));

/** A trace that is only there to be seen, and has no tooltip. */
export const guide = (x, y, line) => ({ x, y, mode: "lines", line, hoverinfo: "skip" });

/** `figure(colour, width)` gives Plotly's traces and layout, and `tooltip(points)` the tooltip. */
export function plot({ label, height, legend, ...behaviour }) {
  const drawing = h("x-plot", { role: "img", "aria-label": label, style: { height: `${height}px` } });
  return h("figure", Object.assign(drawing, behaviour), h("figcaption", legend));
}

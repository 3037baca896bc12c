// A stacked chart of the last two minutes, with a legend.

import { count, element } from "./view.js";

const WINDOW_MS = 120000;
const MARGIN = { left: 46, top: 8, bottom: 20 };
const PALETTE = [
  "#3b82f6", "#14b8a6", "#f59e0b", "#e11d48", "#8b5cf6",
  "#84cc16", "#ec4899", "#64748b", "#06b6d4", "#a16207",
];

/** @typedef {{from: number, to: number, values: Map<string, number>}} Sample */

/** @param {string} tag @param {Record<string, string | number>} attributes */
function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.textContent = text;
  return made;
}

/**
 * The first round number above `value` whose half is round too.
 * @param {number} value
 */
function axisTop(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return unit * ([1.2, 1.6, 2, 3, 4, 6, 8].find((step) => step * unit > value) || 10);
}

/** @param {Map<string, number>} values */
export function total(values) {
  return [...values.values()].reduce((sum, value) => sum + value, 0);
}

export class Chart {
  /**
   * @param {HTMLElement} parent
   * @param {"level" | "rate"} kind The legend shows a level's last value, and a rate's total.
   */
  constructor(parent, kind) {
    this.kind = kind;
    /** @type {Sample[]} */
    this.samples = [];
    /** @type {string[]} In the order first seen, so that a series keeps its colour. */
    this.names = [];
    this.plot = shape("svg", { "aria-hidden": "true" });
    this.legend = element("ul", "");
    parent.append(this.plot, this.legend);
  }

  /** @param {Sample} sample */
  add(sample) {
    this.samples = [...this.samples.filter((old) => old.from > sample.to - WINDOW_MS), sample];
    for (const [name, value] of sample.values) {
      if (value > 0 && !this.names.includes(name)) this.names.push(name);
    }
    this.drawPlot(sample.to);
    this.drawLegend(sample);
  }

  /** @param {number} now */
  drawPlot(now) {
    const { width, height } = this.plot.getBoundingClientRect();
    const top = axisTop(Math.max(...this.samples.map(({ values }) => total(values))));
    const floor = height - MARGIN.bottom;
    /** @param {number} time */
    const x = (time) => width - Math.min((now - time) / WINDOW_MS, 1) * (width - MARGIN.left);
    /** @param {number} value */
    const y = (value) => floor - (value / top) * (floor - MARGIN.top);

    const parts = [0, top / 2, top].flatMap((tick) => [
      shape("line", { x1: MARGIN.left, x2: width, y1: y(tick), y2: y(tick) }),
      shape("text", { x: MARGIN.left - 8, y: y(tick) + 4, "text-anchor": "end" }, count(tick)),
    ]);
    parts.push(
      shape("text", { x: MARGIN.left, y: height - 4 }, "2 minutes ago"),
      shape("text", { x: width, y: height - 4, "text-anchor": "end" }, "now"),
    );
    const gap = this.kind === "rate" ? 1 : 0;
    const bases = this.samples.map(() => 0);
    this.names.forEach((name, series) => {
      const bars = this.samples.map(({ from, to, values }, index) => {
        const base = bases[index];
        bases[index] += values.get(name) || 0;
        return `M${x(from) + gap} ${y(base)}V${y(bases[index])}H${x(to)}V${y(base)}Z`;
      });
      const fill = PALETTE[series % PALETTE.length];
      parts.push(shape("path", { d: bars.join(""), fill, "fill-opacity": 0.85 }));
    });
    this.plot.replaceChildren(...parts);
  }

  /** @param {Sample} last */
  drawLegend(last) {
    const entries = this.names.map((name, series) => {
      const sum = this.samples.reduce(
        (soFar, { from, to, values }) => soFar + ((values.get(name) || 0) * (to - from)) / 1000,
        0,
      );
      const figure = this.kind === "rate" ? Math.round(sum) : last.values.get(name) || 0;
      const swatch = element("i", "");
      swatch.style.background = PALETTE[series % PALETTE.length];
      return element("li", "", swatch, name, element("b", "", count(figure)));
    });
    this.legend.replaceChildren(...entries);
  }
}

import { element, setText } from "./dom.js";
import { clock } from "./format.js";

/** @typedef {{time: number, value: number}} Point */

/** @param {string} tag @param {Record<string, string>} attributes */
function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

/** Lines in a box of 100 by 100, which stretches. @param {string} label */
function plot(label) {
  const node = shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label });
  const area = node.appendChild(shape("path", { class: "area" }));
  const line = node.appendChild(shape("path", {}));
  /** @param {Point[]} points @param {number} low @param {number} high @param {boolean} stepped */
  const draw = (points, low, high, stepped) => {
    const start = points[0]?.time ?? 0;
    const span = (points.at(-1)?.time ?? 0) - start || 1;
    const path = points.map((p, i) => {
      const x = ((100 * (p.time - start)) / span).toFixed(2);
      const y = (100 - (100 * (p.value - low)) / (high - low)).toFixed(2);
      return i === 0 ? `M${x} ${y}` : stepped ? `H${x}V${y}` : `L${x} ${y}`;
    }).join("");
    line.setAttribute("d", path);
    area.setAttribute("d", points.length > 1 ? `${path}V100H0Z` : "");
  };
  return { node, draw };
}

/** @param {HTMLElement} cell @param {Point[]} points */
export function drawSparkline(cell, points) {
  const { node, draw } = plot("Recent rate");
  node.setAttribute("class", "spark");
  draw(points, 0, 1.1 * Math.max(1, ...points.map((p) => p.value)), false);
  cell.replaceChildren(node);
}

/** Returns the least of 1, 2 and 5 times a power of ten that is no smaller. @param {number} size */
function roundStep(size) {
  const power = 10 ** Math.floor(Math.log10(size));
  return power * ([1, 2, 5].find((m) => m * power >= size) ?? 10);
}

/**
 * A rate rises from 0. A price fills the box, and holds until it changes.
 * @param {string} label
 * @param {"rate" | "price"} kind
 */
export function chart(label, kind) {
  const { node: lines, draw } = plot(label);
  lines.prepend(shape("path", { class: "grid", d: "M0 0H100M0 25H100M0 50H100M0 75H100M0 100H100" }));
  const levels = [100, 75, 50, 25, 0].map((top) => {
    const text = element("span", { className: "y" });
    text.style.top = `${top}%`;
    return text;
  });
  const [first, last] = [element("span", { className: "x" }), element("span", { className: "x" })];
  last.style.right = "0";
  /** @param {Point[]} points */
  const show = (points) => {
    if (points.length === 0) return;
    const values = points.map((p) => p.value);
    const [least, most] = [kind === "rate" ? 0 : Math.min(...values), Math.max(...values)];
    const step = kind === "rate" ? roundStep(Math.max(most / 4, 1)) : roundStep((most - least) / 3 || Math.abs(most) / 1e4 || 1);
    const low = Math.floor(least / step) * step;
    /** @type {Intl.NumberFormatOptions} */
    const style = kind === "rate" ? { notation: "compact", maximumFractionDigits: 1 } : { minimumFractionDigits: Math.min(20, Math.max(0, -Math.floor(Math.log10(step)))) };
    for (const [i, text] of levels.entries()) setText(text, (low + i * step).toLocaleString("en-US", style));
    setText(first, clock(points[0].time));
    setText(last, clock(points[points.length - 1].time));
    draw(points, low, low + 4 * step, kind === "price");
  };
  return { node: element("div", { className: "chart" }, lines, ...levels, first, last), show };
}

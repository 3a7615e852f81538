// What both pages share. Outside text reaches the page only as text nodes.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
// The palette of Okabe and Ito, which colour-blind readers can tell apart.
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"];
const colour = (index) => COLOURS[index % COLOURS.length];

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Follows the system's theme until the button is pressed. */
function watchTheme(redraw) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const set = (dark) => {
    document.documentElement.classList.toggle("dark", dark);
    byId("theme").textContent = dark ? "Light" : "Dark";
    redraw();
  };
  system.addEventListener("change", () => set(system.matches));
  byId("theme").onclick = () => set(!document.documentElement.classList.contains("dark"));
  set(system.matches);
}

/** An axis with round ticks that covers `values`. */
function linearAxis(values, label = String, leastStep = 0) {
  const low = Math.min(...values);
  const high = Math.max(...values);
  const rough = (high - low || 1) / 5;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(leastStep, unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough));
  const first = Math.floor(low / step + 1e-9);
  const steps = Math.max(1, Math.ceil(high / step - 1e-9) - first);
  const ticks = Array.from({ length: steps + 1 }, (_, i) => +((first + i) * step).toPrecision(6));
  return { ticks, label, share: (value) => (value / step - first) / steps };
}

/**
 * An axis is {ticks, label(value), share(value)}. A series is {points: [[x, y]], colour, dashed},
 * where a y of null leaves a gap. `mark` is an x at which to draw a line.
 */
function lineChart({ title, x, y, series, mark, height = 190 }) {
  const [width, left, right, top, bottom] = [320, 42, 14, 8, 20];
  const across = (value) => (left + x.share(value) * (width - left - right)).toFixed(1);
  const up = (value) => (height - bottom - y.share(value) * (height - top - bottom)).toFixed(1);
  const chart = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title });
  for (const tick of y.ticks) {
    chart.append(
      svg("path", { class: "rule", d: `M${left} ${up(tick)}H${width - right}` }),
      svg("text", { x: left - 5, y: up(tick), dy: 4, "text-anchor": "end" }, y.label(tick)),
    );
  }
  for (const tick of x.ticks) {
    const place = { x: across(tick), y: height - 4, "text-anchor": "middle" };
    chart.append(svg("text", place, x.label(tick)));
  }
  if (mark !== undefined) {
    chart.append(svg("path", { class: "mark", d: `M${across(mark)} ${top}V${height - bottom}` }));
  }
  for (const line of series) {
    let path = "";
    let joined = false;
    for (const [xValue, yValue] of line.points) {
      const known = Number.isFinite(yValue);
      // "h0" makes a lone point show as a dot.
      if (known) path += `${joined ? "L" : "M"}${across(xValue)} ${up(yValue)}h0`;
      joined = known;
    }
    const style = line.dashed ? "series dashed" : "series";
    chart.append(svg("path", { class: style, d: path, stroke: line.colour }));
  }
  return chart;
}

// Two plots along the graph: the error that float16 adds, and how near the values come to its largest.
import { html, svg } from "./dom.js";
import { countOf, errorText, significant } from "./format.js";

const [width, height, left, top] = [960, 150, 56, 10];
const largest = 65504;

/** A logarithmic plot from 10^low to 10^high. A null value is infinite, and stands at the top. */
function plot(points, { title, value, name, text, low, high, step, limit }, explorer) {
  const x = (index) => left + ((index + 0.5) * (width - left)) / points.length;
  const y = (number) => {
    const power = number === null ? high : Math.min(Math.max(Math.log10(number), low), high);
    return top + ((high - power) * (height - 2 * top)) / (high - low);
  };
  const rule = (number, kind) => svg("line", { class: kind, x1: left, x2: width, y1: y(number), y2: y(number) });
  const powers = Array.from({ length: (high - low) / step + 1 }, (_, index) => low + index * step);
  const grid = powers.map((power) => [
    rule(10 ** power, "grid"),
    svg("text", { x: left - 8, y: y(10 ** power) + 4 }, power === 0 ? "1" : `1e${power}`),
  ]);
  const dots = points.map((point, index) => {
    const kind = value(point) === null || value(point) > limit ? "bad" : "good";
    const click = () => explorer.showTensor(name(point));
    const tip = svg("title", {}, `${name(point)}: ${text(value(point))}`);
    return svg("circle", { class: kind, cx: x(index), cy: y(value(point)), r: 3, click }, tip);
  });
  const line = svg("polyline", { points: points.map((point, index) => `${x(index)},${y(value(point))}`).join(" ") });
  const attributes = { class: "plot", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title };
  return [html("h3", title), svg("svg", attributes, grid, rule(limit, "limit"), line, dots)];
}

const errors = {
  title: "Relative error, against 2%",
  value: (point) => point.error,
  name: (point) => point.tensor,
  text: errorText,
  low: -5,
  high: 0,
  step: 1,
  limit: 0.02,
};

const ranges = {
  title: "Largest magnitude, against 65,504",
  value: (point) => point.peak,
  name: (point) => point.peak_tensor,
  text: significant,
  low: -2,
  high: 6,
  step: 2,
  limit: largest,
};

export function float16({ report }, explorer) {
  const { along_graph: points, error, measured_on: data } = report.float16 ?? {};
  if (!points?.length) return false;
  const source = data === "samples" ? "your samples" : "seeded data";
  return [
    "float16",
    html("p", `Simulated on ${source}, the largest error of an output is ${errorText(error)}.`),
    plot(points, errors, explorer),
    plot(points, ranges, explorer),
    html(
      "p.faint",
      `${countOf(points.length, "point")} in running order, from left to right. A magnitude is the largest since the point before. `,
      "Click a point to see its tensor.",
    ),
  ];
}

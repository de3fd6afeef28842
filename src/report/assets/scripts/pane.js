// One graph on the page: its drawing, its folds and its buttons.
import { drawBox, makeBox } from "./boxes.js";
import { html, svg } from "./dom.js";
import { Folding } from "./folding.js";
import { countOf, whole } from "./format.js";
import { placeBoxes } from "./layout.js";
import { outermost } from "./model.js";
import { sequence } from "./sequence.js";
import { Viewport } from "./viewport.js";

const zoomStep = 1.4;
/** Wider than any view. */
const cutReach = 1e5;
const cutLabelDistance = 800;

/** An edge that was not routed is a faint arc behind the boxes. */
function drawArc({ source, target }) {
  const [from, to] = [source, target].map(({ x, y, width }) => `${x + width / 2} ${y}`);
  const bulge = Math.max(source.x + source.width / 2, target.x + target.width / 2) + 60;
  const path = `M${from}C${bulge} ${source.y} ${bulge} ${target.y} ${to}`;
  return svg("path", { class: "edge far", d: path, "marker-end": "url(#arrow)" });
}

/** A smooth line from the bottom of one box to the top of the next, near the points between. */
function drawEdge({ source, target, points }) {
  const between = points.slice(1, -1);
  const near = (box, { x }) => box.x + Math.min(Math.max((x - box.x) / 2, -box.width / 3), box.width / 3);
  const start = { x: near(source, points[1]), y: source.y + source.height / 2 };
  const end = { x: near(target, points.at(-2)), y: target.y - target.height / 2 };
  const bends = between.map((point, index) => {
    const next = between[index + 1];
    const stop = next ? { x: (point.x + next.x) / 2, y: (point.y + next.y) / 2 } : end;
    return `Q${point.x} ${point.y} ${stop.x} ${stop.y}`;
  });
  const path = `M${start.x} ${start.y}${bends.join("") || `L${end.x} ${end.y}`}`;
  const crosses = source.kind === "crossing" || target.kind === "crossing";
  return svg("path", { class: crosses ? "edge crosses" : "edge", d: path, "marker-end": "url(#arrow)" });
}

/** The label repeats, so that one is in sight wherever the view is. */
function drawCut({ text, y, width, height }, drawingWidth) {
  const count = Math.ceil(drawingWidth / cutLabelDistance);
  const labels = Array.from({ length: count }, (_, index) => ((index + 0.5) * drawingWidth) / count).map((x) => [
    svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx: 4 }),
    svg("text", { class: "major", x, y: y + 4 }, text),
  ]);
  return svg("g", { class: "cut" }, svg("line", { x1: -cutReach, x2: cutReach, y1: y, y2: y }), labels);
}

/** The strip's marks. What matters most is drawn last. */
function drawMarks(boxes, cuts) {
  const mark = (kind, { y, height }) =>
    svg("rect", { class: `share ${kind}`, y: y - height, width: 1, height: 2 * height });
  const marks = ["constant", "device", "rewritten", "host", "refused"].flatMap((kind) =>
    boxes.filter((box) => box.kind === kind).map((box) => mark(kind, box)),
  );
  return [...marks, ...cuts.map((cut) => mark("crossing", cut))];
}

/** As the cards count them: without the nodes inside bodies, and without those that are computed on loading. */
function countText(graph) {
  const nodes = graph.nodes.filter((node) => !node.owner);
  const precomputed = nodes.filter((node) => node.kind === "constant").length;
  return countOf(nodes.length - precomputed, "node") + (precomputed > 0 ? ` + ${whole(precomputed)} grey` : "");
}

export class Pane {
  #viewport = new Viewport();
  #folding;
  #stages;
  #onSelect;
  #first;
  #boxes = [];
  #marked = [];

  /** `cuts` has the `stages` and `boundaries` to draw. */
  constructor(title, graph, cuts, onSelect) {
    this.graph = graph;
    this.items = sequence(graph, cuts.boundaries);
    this.#folding = new Folding(this.items);
    this.#stages = cuts.stages;
    this.#onSelect = onSelect;
    const button = (text, tip, click) => html("button", { type: "button", title: tip, click }, text);
    const heading = html(
      "header",
      html("h3", title),
      html("span.faint", countText(graph)),
      button("−", "Zoom out (Ctrl and the wheel)", () => this.#viewport.zoom(1 / zoomStep)),
      button("+", "Zoom in (Ctrl and the wheel)", () => this.#viewport.zoom(zoomStep)),
      button("Whole", "Show the whole graph", () => this.#viewport.showWhole()),
      button("Reset", "Fold the graph again, and go back to the start", () => this.#reset()),
    );
    this.element = html("div.pane", { "aria-label": title, role: "group" }, heading, this.#viewport.element);
    this.#draw();
    // A cut through many branches needs the room.
    const crossings = this.#boxes.filter((box) => box.kind === "crossing");
    if (crossings.filter((box) => box.y === crossings[0].y).length > 3) this.element.classList.add("wide");
  }

  /** Puts the view on the first cut, or else on the first of these items. The pane must be on the page. */
  start(items) {
    this.#first =
      this.items.find((item) => item.kind === "crossing") ?? items.find((item) => item.graph === this.graph);
    this.#goToStart();
  }

  #reset() {
    this.#folding.reset();
    this.#draw();
    this.#goToStart();
  }

  #goToStart() {
    if (this.#boxes.length > 0) this.#viewport.start(this.#boxOf(this.#first ?? this.items[0]));
  }

  /** Outlines these items, or the folds that hide them. */
  mark(items) {
    this.#marked = items;
    const boxes = new Set(items.map((item) => this.#boxOf(item)));
    for (const box of this.#boxes) box.element.classList.toggle("marked", boxes.has(box));
  }

  /** Unfolds an item, and moves to it. */
  reveal(item) {
    if (this.#folding.reveal(outermost(item).position)) this.#draw();
    this.#viewport.focus(this.#boxOf(item));
  }

  #boxOf(item) {
    const { position } = outermost(item);
    return this.#boxes.find(({ piece }) => position < piece.end);
  }

  #click(box) {
    if (box.item) {
      this.#onSelect(box.item);
      return;
    }
    const spot = this.#viewport.onScreen(box);
    this.#folding.open(box.piece);
    this.#draw();
    const inside = this.#boxes.filter(({ piece }) => piece.start >= box.piece.start && piece.end <= box.piece.end);
    this.#viewport.place(inside.sort((a, b) => a.y - b.y)[0], spot);
  }

  #draw() {
    this.#boxes = this.#folding.visible().map((piece) => makeBox(piece, this.items));
    if (this.#boxes.length === 0) return;
    const { edges, cuts, ...size } = placeBoxes(this.#boxes, this.items, this.#stages);
    for (const box of this.#boxes) {
      box.element = drawBox(box);
      box.element.addEventListener("click", () => this.#click(box));
    }
    const elements = this.#boxes.map((box) => box.element);
    const drawing = svg(
      "g",
      {},
      edges.map((edge) => (edge.points ? drawEdge(edge) : drawArc(edge))),
      cuts.map((cut) => drawCut(cut, size.width)),
      elements,
    );
    this.#viewport.show(size, this.#boxes, drawing, drawMarks(this.#boxes, cuts));
    this.mark(this.#marked);
  }
}

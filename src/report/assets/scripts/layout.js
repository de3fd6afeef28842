// Places boxes, edges and cuts with dagre.
import { Graph, layout } from "dagre";
import { textWidth } from "./boxes.js";

/** dagre adds a node for each rank that an edge passes. The longest edges beyond this are not routed. */
const mostRanksPassed = 5000;
const mostEdges = 3000;
/** A routed edge takes a lane beside all that it passes. A mask that goes to every layer would push them far apart. */
const longestRouted = 5;

/** One edge for each pair of boxes, the shortest first. */
function findEdges(boxes, items) {
  const boxAt = new Int32Array(items.length);
  for (const [index, { piece }] of boxes.entries()) boxAt.fill(index, piece.start, piece.end);
  const edges = new Map();
  const depth = new Int32Array(boxes.length);
  for (const item of items) {
    for (const source of item.sources) {
      const [from, to] = [boxAt[source.position], boxAt[item.position]];
      if (from >= to) continue;
      edges.set(from * boxes.length + to, { from, to });
      depth[to] = Math.max(depth[to], depth[from] + 1);
    }
  }
  for (const edge of edges.values()) edge.span = depth[edge.to] - depth[edge.from];
  return [...edges.values()].sort((a, b) => a.span - b.span).slice(0, mostEdges);
}

/** A cut follows each group of crossing tensors. Sets each box's `part`: how many cuts are above it. */
function findCuts(boxes, items, stages) {
  const cuts = [];
  for (const box of boxes) {
    const [last, first] = [items[box.piece.start - 1], items[box.piece.start]];
    if (last?.kind === "crossing" && last.band !== first.band) {
      const text = `cut · ${stages[Math.floor(first.band / 2)].file} begins`;
      cuts.push({ text, width: textWidth(text, 0), height: 24 });
    }
    box.part = cuts.length;
  }
  return cuts;
}

/** Unseen edges that keep each stage between its cuts. */
function separateParts(graph, boxes, edges, cuts) {
  const inside = edges.filter(({ from, to }) => boxes[from].part === boxes[to].part);
  const feeds = new Set(inside.map((edge) => edge.from));
  const fed = new Set(inside.map((edge) => edge.to));
  for (const [index, cut] of cuts.entries()) graph.setNode(`cut ${index}`, cut);
  for (const [index, { part, kind }] of boxes.entries()) {
    const pull = kind === "crossing" ? { weight: 3 } : { minlen: 2 };
    if (part < cuts.length && !feeds.has(index)) graph.setEdge(`box ${index}`, `cut ${part}`, pull);
    if (part > 0 && !fed.has(index)) graph.setEdge(`cut ${part - 1}`, `box ${index}`, {});
  }
}

/** Gives each box its centre. Returns the drawing's size, its edges with their points if they were routed, and its cuts. */
export function placeBoxes(boxes, items, stages) {
  const edges = findEdges(boxes, items);
  const cuts = findCuts(boxes, items, stages);
  let budget = mostRanksPassed;
  const anchored = new Set();
  const routed = edges.filter((edge) => {
    // A box's shortest edge holds it beside its first reader.
    if (edge.span > longestRouted && anchored.has(edge.from)) return false;
    anchored.add(edge.from);
    budget -= edge.span - 1;
    return budget >= 0;
  });

  const graph = new Graph().setGraph({ nodesep: 16, edgesep: 8, ranksep: 24, marginx: 24, marginy: 24 });
  for (const [index, box] of boxes.entries()) graph.setNode(`box ${index}`, box);
  for (const edge of routed) graph.setEdge(`box ${edge.from}`, `box ${edge.to}`, edge);
  separateParts(graph, boxes, routed, cuts);
  layout(graph);

  for (const edge of edges) {
    [edge.source, edge.target] = [boxes[edge.from], boxes[edge.to]];
  }
  return { width: graph.graph().width, height: graph.graph().height, edges, cuts };
}

// Puts all that a graph draws in one topological order: nodes, ports, and the tensors that cross a cut.
// Any range of that order can fold into one box without making a cycle.

/** Stage n is band 2n, and the tensors that leave it are band 2n + 1. */
const bandOf = (node) => 2 * Math.max(node.stage, 0);

function connect(graph, boundaries) {
  const boundaryOf = new Map(boundaries.map((boundary) => [boundary.name, boundary]));
  const standIns = new Map();
  const standIn = (tensor, fields) => {
    if (!standIns.has(tensor)) standIns.set(tensor, { graph, name: tensor.name, tensor, sources: [], ...fields });
    return standIns.get(tensor);
  };
  const inputs = new Set(graph.inputs);
  const input = (tensor, band) => {
    const port = standIn(tensor, { op: "Input", kind: "port", band });
    port.band = Math.min(port.band, band);
    return port;
  };
  const source = (tensor, band) => {
    const { producer } = tensor;
    if (!producer) return inputs.has(tensor) ? [input(tensor, band)] : [];
    const boundary = boundaryOf.get(tensor.name);
    if (!boundary || bandOf(producer) >= band) return [producer];
    return [
      standIn(tensor, { op: "Cut", kind: "crossing", band: bandOf(producer) + 1, sources: [producer], boundary }),
    ];
  };

  const nodes = graph.nodes.filter((node) => !node.owner);
  for (const node of nodes) {
    node.band = bandOf(node);
    node.sources = [...node.inputs, ...node.captures].flatMap((tensor) => source(tensor, node.band));
  }
  const outputs = graph.outputs.map((tensor) => {
    const band = tensor.producer?.band ?? 0;
    return { graph, op: "Output", name: tensor.name, kind: "port", tensor, band, sources: source(tensor, band) };
  });
  return [...outputs, ...nodes, ...graph.inputs.map((tensor) => standIns.get(tensor) ?? input(tensor, 0))];
}

/** Depth first, which keeps each branch together. Without recursion, since graphs are deep. */
function sourcesFirst(roots) {
  const order = [];
  const seen = new Set();
  const stack = [{ item: { sources: roots }, next: 0 }];
  while (stack.length > 0) {
    const top = stack.at(-1);
    const source = top.item.sources[top.next++];
    if (!source) {
      order.push(stack.pop().item);
    } else if (!seen.has(source)) {
      seen.add(source);
      stack.push({ item: source, next: 0 });
    }
  }
  return order.slice(0, -1);
}

export function sequence(graph, boundaries) {
  const items = sourcesFirst(connect(graph, boundaries)).sort((a, b) => a.band - b.band);
  for (const [position, item] of items.entries()) {
    item.position = position;
    if (item.kind === "crossing") item.sources[0].endsStage = true;
  }
  return items;
}

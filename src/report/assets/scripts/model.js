// Reads what html_data.cpp wrote, and ties the report's findings to the nodes of both graphs.

function addTo(groups, key, value) {
  if (groups.has(key)) groups.get(key).push(value);
  else groups.set(key, [value]);
}

function readGraph(rows) {
  const text = (index) => rows.texts[index];
  const tensors = rows.tensors.map(([name, type, elements]) => ({
    name,
    type: text(type),
    elements: text(elements),
    isConstant: elements !== undefined,
  }));
  const present = (indices) => indices.filter((index) => index >= 0).map((index) => tensors[index]);
  const graph = {
    nodes: [],
    tensors,
    inputs: present(rows.inputs),
    outputs: present(rows.outputs),
    byOrigin: new Map(),
  };
  for (const [op, name, owner, stage, isKnown, inputs, outputs, captures, origins, rules, attributes] of rows.nodes) {
    const node = {
      graph,
      op: text(op),
      name: name || (present(outputs)[0]?.name ?? ""),
      owner: graph.nodes[owner],
      stage,
      isKnown,
      inputs: present(inputs),
      outputs: present(outputs),
      captures: present(captures),
      origins,
      rules: rules.map(text),
      attributes: attributes.map(text),
      inner: [],
      faults: [],
    };
    graph.nodes.push(node);
    node.owner?.inner.push(node);
    for (const tensor of node.outputs) tensor.producer = node;
    for (const origin of origins) addTo(graph.byOrigin, origin, node);
  }
  return graph;
}

/** The nodes of a graph that stand for any of these nodes of the user's file. */
export function nodesFrom(graph, origins) {
  return [...new Set([...new Set(origins)].flatMap((origin) => graph.byOrigin.get(origin) ?? []))];
}

/** The node of the main graph that is, or holds, this one. */
export function outermost(node) {
  return node.owner ? outermost(node.owner) : node;
}

function attachBlockers(model, blockerOrigins) {
  for (const [index, blocker] of model.report.blockers.entries()) {
    const findings = new Map();
    for (const [i, { op, found }] of blocker.nodes.entries()) {
      for (const origin of blockerOrigins[index][i]) findings.set(`${origin} ${op}`, found);
    }
    blocker.marked = [];
    for (const node of nodesFrom(model.before, blockerOrigins[index].flat())) {
      const found = findings.get(`${node.origins[0]} ${node.op}`);
      if (found === undefined) continue;
      node.faults.push({ need: blocker.need, found, remedy: blocker.remedy });
      blocker.marked.push(node);
      // The graph shows the pinned shapes.
      if (blocker.remedy !== "pinned") node.isRefused = outermost(node).isRefused = true;
    }
  }
}

function attachObstacles(model) {
  for (const obstacle of model.report.obstacles) {
    for (const node of nodesFrom(model.after, model.originsOf(obstacle.nodes))) {
      if (node.op !== obstacle.op) continue;
      node.obstacle = obstacle;
      node.isRefused = outermost(node).isRefused = true;
    }
  }
}

/** A model that was cut is as written: it has no origins, and few of its types. */
function completeAsWritten(before, after) {
  const types = new Map(before.tensors.map(({ name, type }) => [name, type]));
  for (const tensor of after.tensors) tensor.type = types.get(tensor.name) || tensor.type;
  for (const node of after.nodes) {
    if (node.op === "Constant") Object.assign(node.outputs[0], { isConstant: true, producer: undefined });
  }
  after.nodes = after.nodes.filter((node) => node.op !== "Constant");
}

/** Some runtimes compute on loading all that does not depend on the inputs. The verdict then counts fewer nodes. */
function markPrecomputed({ before, report }) {
  const judged = report.pinned ?? report.as_is;
  if (!judged || judged.nodes >= before.nodes.filter((node) => !node.owner).length) return;
  const needed = new Set(before.outputs);
  for (const node of before.nodes.filter((node) => !node.owner).reverse()) {
    if (!node.isRefused && (node.isKnown || !node.outputs.some((tensor) => needed.has(tensor)))) node.kind = "constant";
    else for (const tensor of [...node.inputs, ...node.captures]) needed.add(tensor);
  }
}

/** Tells the rewrites that cure a refusal from those that tidy up. */
function markCures({ before, after }) {
  const refusedAt = new Map(before.nodes.filter((node) => node.isRefused).map((node) => [node.origins[0], node]));
  for (const node of after.nodes.filter(({ rules }) => rules.length > 0)) {
    node.cures = node.origins.map((origin) => refusedAt.get(origin)).findLast(Boolean);
  }
}

function kindAfter(node, stages) {
  if (stages[outermost(node).stage]?.place === "host") return "host";
  if (node.isRefused) return "refused";
  return node.rules.length > 0 ? "rewritten" : "device";
}

export function readModel([data, before, after]) {
  const { report } = data;
  const origins = new Map();
  for (const [origin, name] of before.sources.entries()) addTo(origins, name, origin);
  const model = {
    ...data,
    before: readGraph(before),
    after: readGraph(after),
    originsOf: (names) => [...new Set(names)].flatMap((name) => origins.get(name) ?? []),
  };
  if (data.command === "cut") completeAsWritten(model.before, model.after);
  attachBlockers(model, data.blockerOrigins);
  attachObstacles(model);
  for (const node of model.before.nodes) node.kind = node.isRefused ? "refused" : "device";
  for (const node of model.after.nodes) node.kind = kindAfter(node, report.stages);
  markPrecomputed(model);
  markCures(model);
  return model;
}

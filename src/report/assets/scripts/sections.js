// The tables below the graphs. Each function gives [title, content], or nothing if it has nothing to say.
import { command, html, link, list, table } from "./dom.js";
import { badge, int8Error, reason, routesTried } from "./findings.js";
import { float16 } from "./float16.js";
import { amount, capitalized, errorText, rangeText, sentence, significant, tensorType, whole } from "./format.js";

const measuredOn = {
  samples: "Ranges with an error were measured on your samples, and the others are proven.",
  seeded: "Ranges with an error were measured on seeded data, and the others are proven. Give yours with --input.",
};

function nodeLinks(names, explorer) {
  return list(names, (name) => link(name, () => explorer.showNode(name)), 4);
}

function obstacles({ report }, explorer) {
  if (report.obstacles.length === 0) return false;
  const cells = (obstacle) => [
    html("b", obstacle.op),
    reason(obstacle),
    nodeLinks(obstacle.nodes, explorer),
    routesTried(obstacle),
  ];
  const title = report.stages.length > 0 ? "Left to the host" : "What no rewrite cures";
  return [title, table(["Operator", "Why", "Nodes", "Rewrites tried"], report.obstacles, cells)];
}

function stages({ report, latency }, explorer) {
  if (report.stages.length === 0) return false;
  const times = report.latency_estimate?.stages_ms;
  const columns = [
    "File",
    "Place",
    ">Nodes",
    ">Multiply-adds",
    ...(times ? [">Estimated ms"] : []),
    "Starts at",
    "Ends at",
  ];
  const cells = ([index, stage]) => [
    html("code.unbroken", stage.file),
    badge(stage.place, stage.place),
    whole(stage.nodes),
    stage.data_sizes === "unknown" ? "unknown" : amount(stage.multiply_adds),
    ...(times ? [significant(times[index])] : []),
    nodeLinks(stage.start_nodes, explorer),
    nodeLinks(stage.end_nodes, explorer),
  ];
  const commands = report.stages.map((stage) => stage.compile_command).filter(Boolean);
  const files = report.generated_files;
  return [
    "Stages",
    table(columns, [...report.stages.entries()], cells),
    latency && html("p.faint", latency),
    commands.length > 0 && [html("h3", "To compile for the device, in this page's folder"), list(commands, command)],
    files.length > 0 && [html("h3", "Generated, and not compiled or run"), list(files, (file) => html("code", file))],
  ];
}

function boundaries({ report }, explorer) {
  const measured = report.measured_on !== null;
  if (report.boundaries.length === 0 || (report.stages.length === 1 && !measured)) return false;
  const reasons = [...new Set(report.boundaries.map((boundary) => boundary.reason))];
  const ranged = report.boundaries.some(({ range }) => range.some((bound) => bound !== null));
  const measures = [...(ranged ? ["Range"] : []), ...(measured ? [">Error as int8"] : [])];
  const columns = ["Tensor", "Type", "Crossing", ">Size", ...measures, "Why here"];
  const cells = (boundary) => [
    link(boundary.name, () => explorer.showTensor(boundary.name)),
    html("code", tensorType(boundary)),
    html("span.unbroken", `${boundary.leaves_device ? "leaves" : "enters"} stage ${boundary.stage}`),
    amount(boundary.bytes, "B"),
    ...(ranged ? [html("span.unbroken", rangeText(boundary.range))] : []),
    ...(measured ? [int8Error(boundary)] : []),
    `(${reasons.indexOf(boundary.reason) + 1})`,
  ];
  const method = measured
    ? `${measuredOn[report.measured_on]} In brackets is the worst channel's error.`
    : "Ranges are those that the graph proves.";
  return [
    "Boundary tensors",
    table(columns, report.boundaries, cells),
    list([...reasons.entries()], ([index, text]) => `(${index + 1}) ${sentence(text)}`),
    ranged && html("p.faint", method),
  ];
}

function rewrites({ report, rules }, explorer) {
  const applied = Object.entries(report.rules).sort((a, b) => b[1] - a[1]);
  if (applied.length === 0) return false;
  const cells = ([name, count]) => [
    html(
      "span.unbroken",
      link(name, () => explorer.search(name)),
    ),
    whole(count),
    rules[name]?.accuracy === "approximate" ? badge("host", "approximate") : rules[name]?.accuracy,
    rules[name]?.identity,
  ];
  return ["Rewrites", table(["Rule", ">Times", "Accuracy", "Identity"], applied, cells)];
}

function verification({ report }, explorer) {
  const { summary, outputs, notes } = report.verification ?? {};
  if (!outputs || outputs.length + notes.length === 0) return false;
  const cells = ({ name, error, matches }) => [
    link(name, () => explorer.showTensor(name)),
    errorText(error),
    matches ? badge("device", "matches") : badge("refused", "differs"),
  ];
  return [
    "Verification",
    html("p", sentence(summary)),
    outputs.length > 0 && table(["Output", ">Relative error", "Result"], outputs, cells),
    list(notes, (note) => html("p.faint", note)),
  ];
}

function confirmation({ report }, explorer) {
  const { findings, profile } = report.confirmation ?? {};
  if (!findings?.length) return false;
  const cells = ({ form, outcome, message, nodes, reproducer, real_weights: real }) => [
    form ?? "Nothing could be learned",
    [badge("refused", outcome), html("span.line.faint", message)],
    nodeLinks(nodes, explorer),
    [html("code", reproducer), real && html("span.line", "Holds real weights, which the fault needs")],
  ];
  return [
    "Learned from your command",
    table(["Form", "Outcome", "Nodes", "Reproducer"], findings, cells),
    profile && html("p", "All of it is in the profile ", html("code", profile), "."),
  ];
}

function backendTables({ report, tableTitles }) {
  const filled = Object.entries(report.tables).filter(([, rows]) => rows.length > 0);
  return filled.map(([key, rows]) => [
    tableTitles[key],
    table(Object.keys(rows[0]).map(capitalized), rows, Object.values),
  ]);
}

function notes({ report }) {
  const { caveats } = report.target;
  if (report.notes.length + caveats.length === 0) return false;
  const paragraphs = (texts) => list(texts, (text) => html("p", text), 20);
  return [
    "Notes",
    paragraphs(report.notes),
    caveats.length > 0 && [html("h3", "About the profile"), paragraphs(caveats)],
  ];
}

/** {title, element} for each section. */
export function sections(model, explorer) {
  const first = [confirmation, obstacles, stages, boundaries].map((section) => section(model, explorer));
  const last = [rewrites, verification, float16, notes].map((section) => section(model, explorer));
  return [...first, ...backendTables(model), ...last]
    .filter(Boolean)
    .map(([title, ...content]) => ({ title, element: html("section", html("h2", title), content) }));
}

// What the side panel says about a node, a port or a crossing tensor.
import { html, link, list } from "./dom.js";
import { badge, int8Error, reason, remedyBadge, routesTried } from "./findings.js";
import { amount, bareOp, lastPart, rangeText, sentence } from "./format.js";
import { nodesFrom, outermost } from "./model.js";

const part = (title, ...content) => [html("h4", title), content];
const listPart = (title, items, render) => items.length > 0 && part(title, list(items, render));

/** The nodes of the other graph that come from the same nodes of the user's file. */
export function counterparts(model, item) {
  return nodesFrom(item.graph === model.before ? model.after : model.before, item.origins ?? []);
}

export function itemLink(item, select) {
  const op = bareOp(item.op);
  const name = html("span.faint", { title: item.name }, lastPart(item.name, Math.max(42 - op.length, 16)));
  return link([html(`span.dot.${item.kind}`), html("b", op), " ", name], () => select(item));
}

function tensorLine(tensor, select) {
  const { name, producer, isConstant, type, elements } = tensor;
  const facts = [isConstant && "constant", type, elements && `= ${elements}`].filter(Boolean).join(" ");
  return [producer && select ? link(name, () => select(producer)) : name, html("code.faint.line", facts)];
}

function status(model, node) {
  if (node.kind === "constant") return badge("constant", "computed on loading");
  if (node.graph === model.before) {
    return node.isRefused ? badge("refused", "the target refuses it") : badge("device", "the target runs it");
  }
  const stage = model.report.stages[outermost(node).stage];
  if (!stage) return node.isRefused ? badge("refused", "no legal form") : badge(node.kind, "the target runs it");
  return [badge(node.kind, `on the ${stage.place}`), html("span.faint", ` in ${stage.file}`)];
}

function whyOnHost(model, nodes) {
  const hosted = nodes.filter((node) => node.kind === "host");
  if (model.command === "cut" || hosted.length === 0 || hosted.some((node) => node.isRefused)) return false;
  const { stage } = outermost(hosted[0]);
  const cuts = model.report.boundaries.filter((cut) => cut.stage === (cut.leaves_device ? stage - 1 : stage + 1));
  const reasons = [...new Set(cuts.map((cut) => cut.reason))];
  return listPart("Why its stage is cut off", reasons, sentence);
}

function ruleLine(model, name) {
  const rule = model.rules[name];
  return [html("code", name), rule && [html("span.faint", ` ${rule.accuracy}`), html("span.line", rule.identity)]];
}

function nodeDetails(model, node, select) {
  const isBefore = node.graph === model.before;
  const others = counterparts(model, node);
  const [before, after] = isBefore ? [[node], others] : [others, [node]];
  const faults = before.flatMap((original) => original.faults);
  const obstacle = after.find((fitted) => fitted.obstacle)?.obstacle;
  const rules = [...new Set(after.flatMap((fitted) => fitted.rules))];
  const toLink = (item) => itemLink(item, select);
  const inner = [...node.inner].sort((a, b) => Number(b.isRefused ?? 0) - Number(a.isRefused ?? 0));
  const vanished = isBefore && others.length === 0 && model.report.after_fit;
  return [
    html("p", status(model, node)),
    listPart(isBefore ? "Why" : "Why the original was refused", faults, (fault) => [
      reason(fault),
      fault.remedy === "pinned" && remedyBadge(fault.remedy),
    ]),
    obstacle &&
      part(
        "No rewrite helps",
        !faults.some(({ need }) => need === obstacle.need) && reason(obstacle),
        routesTried(obstacle),
      ),
    whyOnHost(model, after),
    listPart("Rules", rules, (name) => ruleLine(model, name)),
    listPart(isBefore ? "Becomes" : "Comes from", others, toLink),
    vanished && part("Becomes", html("p.faint", "No node: it was folded into constants, merged or removed.")),
    node.owner && part("Inside", toLink(node.owner)),
    listPart("Holds", inner, toLink),
    listPart("Inputs", node.inputs, (tensor) => tensorLine(tensor, select)),
    listPart("Outputs", node.outputs, (tensor) => tensorLine(tensor)),
    listPart("Attributes", node.attributes, (text) => html("code", text)),
  ];
}

function tensorDetails({ tensor, boundary }, select) {
  const error = boundary && int8Error(boundary);
  return [
    html("p", html("code", tensor.type)),
    boundary && [
      part("Why the cut is here", html("p", sentence(boundary.reason))),
      part("Size and range", html("p", `${amount(boundary.bytes, "B")}; range ${rangeText(boundary.range)}`)),
      error && part("Error as int8 (worst channel)", html("p", error)),
    ],
    tensor.producer && part("Made by", itemLink(tensor.producer, select)),
  ];
}

export function details(model, item, select) {
  const body = item.tensor ? tensorDetails(item, select) : nodeDetails(model, item, select);
  return [html("h3", item.op), html("p.name", item.name), body];
}

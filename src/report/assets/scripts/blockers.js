// The side panel's first view: what keeps the model off the device, the costliest first.
import { html } from "./dom.js";
import { remedyBadge } from "./findings.js";
import { bareOp, countOf, sentence, shortList } from "./format.js";

export function blockerTitle(blocker) {
  return blocker.ops.length > 0 ? shortList(blocker.ops.map(bareOp), 3) : "The model";
}

export function blockerCost({ nodes, partitions }) {
  const facts = [
    nodes.length > 0 && countOf(nodes.length, "node"),
    partitions > 0 && `costs ${countOf(partitions, "partition")}`,
  ];
  return facts.filter(Boolean).join(" · ");
}

export function blockerCard(blocker, open) {
  return html(
    "button.blocker",
    { type: "button", click: () => open(blocker) },
    html("span.heading", html("b", blockerTitle(blocker)), remedyBadge(blocker.remedy)),
    html("span.line", sentence(blocker.need)),
    html("span.line.faint", blockerCost(blocker)),
  );
}

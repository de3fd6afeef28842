// What the box for an item or a fold says, and how it is drawn.
import { svg } from "./dom.js";
import { isFold } from "./folding.js";
import { bareOp, countOf, lastPart, shortList, tally, whole } from "./format.js";

const longestLine = 26;
const padding = 10;
const fonts = ["600 13px system-ui, sans-serif", "11px system-ui, sans-serif"];
const measurer = document.createElement("canvas").getContext("2d");

const tail = (text) => lastPart(text, longestLine);

/** The scope that the names share, such as "/layers.0/attn". */
function commonScope(names) {
  let prefix = names[0];
  for (const name of names) {
    while (!name.startsWith(prefix)) prefix = prefix.slice(0, Math.min(prefix.length - 1, name.length));
  }
  return prefix.slice(0, Math.max(prefix.lastIndexOf("/"), 0));
}

function foldLabel(members) {
  const kinds = tally(members.map((item) => item.kind));
  const ops = tally(members.map((item) => bareOp(item.op))).map(([op, count]) => `${whole(count)} ${op}`);
  const refused = members.filter((item) => item.isRefused).length;
  const shown = [3, 2].find((count) => ops.slice(0, count).join(", ").length < longestLine - 3) ?? 1;
  const { cures } = members[0];
  const isOneCure = cures && members.every((item) => item.cures?.op === cures.op);
  const remark = isOneCure ? `for ${bareOp(cures.op)}` : refused > 0 && `(${whole(refused)} refused)`;
  const has = (kind) => kinds.some(([member]) => member === kind);
  return {
    kind: ["refused", "host", "device", "rewritten"].find(has) ?? kinds[0][0],
    kinds,
    lines: [
      [countOf(members.length, "node"), remark].filter(Boolean).join(" "),
      tail(commonScope(members.map((item) => item.name))),
      tail(`${ops.slice(0, shown).join(", ")}${ops.length > shown ? ", …" : ""}`),
    ].filter(Boolean),
    tip: `${shortList(ops, 12)}\nClick to unfold`,
  };
}

function itemLabel(item) {
  const tip = `${item.name}\n${(item.tensor ?? item.outputs[0])?.type ?? ""}`;
  const { kind, op, tensor } = item;
  // The ends of a stage stand side by side.
  const name = item.endsStage ? lastPart(item.name, 19) : item.name;
  if (kind === "crossing") return { kind, lines: [tail(tensor.type.replace(/^\w+\[/, "["))], tip };
  return { kind, lines: (tensor ? [name, tensor.type] : [bareOp(op), name]).map(tail), tip };
}

export function textWidth(text, line) {
  measurer.font = fonts[Math.min(line, 1)];
  return Math.ceil(measurer.measureText(text).width) + 2 * padding;
}

/** A piece's label and size. Layout adds `x` and `y`, its centre. */
export function makeBox(piece, items) {
  const item = isFold(piece) ? undefined : items[piece.start];
  const label = item ? itemLabel(item) : foldLabel(items.slice(piece.start, piece.end));
  const height = 10 + 14 * label.lines.length + (label.kinds?.length > 1 ? 8 : 0);
  return { piece, item, ...label, width: Math.max(70, ...label.lines.map(textWidth)), height };
}

/** A bar that shows the share of each kind in a fold. */
function drawShares({ kinds, piece, width, height }) {
  let x = padding;
  return kinds.map(([kind, count]) => {
    const length = ((width - 2 * padding) * count) / (piece.end - piece.start);
    x += length;
    return svg("rect", { class: `share ${kind}`, x: x - length, y: height - 10, width: length, height: 4 });
  });
}

export function drawBox(box) {
  const { item, kind, width, height } = box;
  const rx = kind === "port" || kind === "crossing" ? Math.min(height / 2, 16) : 6;
  const isHostedForCause = kind === "host" && item?.isRefused;
  return svg(
    "g",
    {
      class: `box ${kind} ${item ? "single" : "fold"}`,
      transform: `translate(${box.x - width / 2} ${box.y - height / 2})`,
    },
    svg("title", {}, box.tip),
    !item && svg("rect", { class: "frame", x: 3, y: 3, width, height, rx }),
    svg("rect", { class: "frame", width, height, rx }),
    box.lines.map((line, index) =>
      svg("text", { class: index ? "minor" : "major", x: width / 2, y: 17 + 14 * index }, line),
    ),
    box.kinds?.length > 1 && drawShares(box),
    isHostedForCause && svg("circle", { class: "share refused", cx: width - 1, cy: 1, r: 5 }),
  );
}

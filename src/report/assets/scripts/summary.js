// The top of the page: the verdict, and how much runs on the device before and after.
import { command, html } from "./dom.js";
import { countOf, sentence, share, shortList, tensorType, whole } from "./format.js";

const fitWords = { whole: ["good", "Fits"], with_host: ["warning", "Fits with the host"], no: ["bad", "Does not fit"] };
const statusWords = {
  matches: ["good", "Verified"],
  differs: ["bad", "Results differ"],
  not_verified: ["warning", "Not verified"],
};

export function modelName({ report }) {
  return report.model.path ?? "The model";
}

function verdict(model) {
  const { report, targetLabel } = model;
  const target = report.confirmation && targetLabel === "onnx" ? "your command" : targetLabel;
  const name = modelName(model);
  const after = report.after_fit?.fits;
  if (model.command === "cut") return `${name} is cut into ${countOf(report.stages.length, "stage")}`;
  if (report.as_is?.fits === "whole" && (model.command === "check" || after === "whole"))
    return `${name} fits ${target} as it is`;
  if (after !== "whole" && after !== "with_host") return `${name} does not fit ${target}`;
  const help = (after === "whole" ? "" : ", with the host") + (report.dequantized ? ", dequantized" : "");
  return model.command === "fit"
    ? `${name} now fits ${target}${help}`
    : `${name} does not fit ${target} yet, but can${help}`;
}

function card(title, [tone, word], ...content) {
  return html(`div.card.${tone}`, html("div.heading", html("span.faint", title), html("strong", word)), content);
}

function coverageCard(title, coverage) {
  if (!coverage) return false;
  const { nodes, device_nodes: deviceNodes, multiply_adds: work, device_multiply_adds: deviceWork } = coverage;
  const bar = html("div");
  bar.style.width = `${nodes > 0 ? (100 * deviceNodes) / nodes : 100}%`;
  return card(
    title,
    fitWords[coverage.fits],
    html("div.bar", bar),
    html(
      "p",
      `${whole(deviceNodes)} of ${countOf(nodes, "node")} on the device, in `,
      html("b", countOf(coverage.partitions, "partition")),
    ),
    work > 0 && html("p.faint", `${share(deviceWork, work)} of the multiply-adds`),
  );
}

function shapesAdvice({ needs_shapes: needed, assumed_shapes: assumed }) {
  if (needed.length === 0) return false;
  const sizes = ({ shape }) => shape?.map((size) => (typeof size === "number" ? size : "N")).join(",") ?? "N,N,...";
  const guesses = Object.entries(assumed).map(([name, dims]) => `${name} [${dims}]`);
  return html(
    "p.advice",
    guesses.length > 0 && `* A forecast that assumes ${guesses.join(", ")}. `,
    "Dynamic sizes keep work off the device. Give yours with ",
    html("code", needed.map((input) => `--shape ${input.name}=${sizes(input)}`).join(" ")),
  );
}

export function summary(model) {
  const { report } = model;
  const { verification, confirmation } = report;
  const mark = Object.keys(report.assumed_shapes).length > 0 ? " *" : "";
  const inputs = report.model.inputs.map((input) => `${input.name} ${tensorType(input)}`);
  const facts = [
    `opset ${report.model.opset}`,
    inputs.length > 0 && `takes ${shortList(inputs, 3)}`,
    model.standing && `profile ${model.standing}`,
    report.approximate && "approximate rules were used",
  ];
  return html(
    "header.summary",
    html("h1", verdict(model)),
    html("p.faint", facts.filter(Boolean).join(" · ")),
    html(
      "div.cards",
      coverageCard("As it is", report.as_is),
      coverageCard(`With shapes pinned${mark}`, report.pinned),
      coverageCard(`After fit${mark}`, report.after_fit),
      report.dequantized &&
        card("Quantization", ["warning", "Dequantized"], html("p", sentence(report.dequantized.summary))),
      verification && card("Results", statusWords[verification.status], html("p", sentence(verification.summary))),
      confirmation &&
        card(
          "Your command",
          confirmation.accepted ? ["good", "Confirmed"] : ["bad", "Not confirmed"],
          html("p", sentence(confirmation.summary)),
        ),
    ),
    shapesAdvice(report),
    report.next && command(report.next, mark ? "Next, with your own sizes" : "Next"),
  );
}

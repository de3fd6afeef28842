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

function workText({ multiply_adds: work, device_multiply_adds: deviceWork }, sizes) {
  if (sizes === "unknown" && deviceWork > 0 && deviceWork < work)
    return "An unknown share of the multiply-adds: some sizes depend on the data";
  return `${share(deviceWork, work)} of the multiply-adds${sizes === "measured" ? ", on your first sample" : ""}`;
}

function coverageCard(title, coverage, sizes) {
  if (!coverage) return false;
  const { nodes, device_nodes: deviceNodes, multiply_adds: work } = coverage;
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
    work > 0 && html("p.faint", workText(coverage, sizes)),
  );
}

function guesses({ assumed_values: values, assumed_shapes: shapes }) {
  return [
    ...Object.entries(values).map(([name, value]) => `${name} = ${value}`),
    ...Object.entries(shapes).map(([name, dims]) => `${name} [${dims}]`),
  ];
}

function shapesAdvice(report) {
  const assumed = guesses(report);
  if (assumed.length === 0 && !report.size_flags) return false;
  return html(
    "p.advice",
    assumed.length > 0 && `* A forecast that assumes ${shortList(assumed, 4)}. `,
    report.size_flags && ["Dynamic sizes keep work off the device. Give yours with ", html("code", report.size_flags)],
  );
}

export function summary(model) {
  const { report } = model;
  const { verification, confirmation } = report;
  const mark = guesses(report).length > 0 ? " *" : "";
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
      coverageCard("As it is", report.as_is, report.data_sizes),
      coverageCard(`With shapes pinned${mark}`, report.pinned, report.data_sizes),
      coverageCard(`After fit${mark}`, report.after_fit, report.data_sizes),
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
    report.next_with_inner_shapes &&
      command(report.next_with_inner_shapes, "Most of the work lies behind a size that depends on the data. To pin it"),
    report.next && command(report.next, mark ? "Next, with your own sizes" : "Next"),
  );
}

// Builds the page from its data.
import { html, link } from "./dom.js";
import { Explorer } from "./explorer.js";
import { readModel } from "./model.js";
import { sections } from "./sections.js";
import { modelName, summary } from "./summary.js";

const model = readModel(JSON.parse(document.getElementById("data").textContent));
const explorer = new Explorer(model);
const parts = [{ title: "Graph", element: explorer.element }, ...sections(model, explorer)];
const contents = parts.map(({ title, element }) => link(title, () => element.scrollIntoView()));

document.title = `${modelName(model)}${model.targetLabel && ` on ${model.targetLabel}`} · onnxfit`;
document.getElementById("version").textContent = model.version;
document.body.prepend(html("nav", html("b", "onnxfit"), contents));
document.querySelector("main").append(summary(model), ...parts.map((part) => part.element));
explorer.start();

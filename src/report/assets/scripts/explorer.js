// The graphs, the search box and the side panel, and how a choice in one shows in the others.
import { blockerCard, blockerCost, blockerTitle } from "./blockers.js";
import { counterparts, details, itemLink } from "./details.js";
import { html, link, list, svg } from "./dom.js";
import { reason, remedyBadge } from "./findings.js";
import { countOf, sentence } from "./format.js";
import { nodesFrom } from "./model.js";
import { Pane } from "./pane.js";

const firstShown = 30;
const legendNames = {
  device: "device",
  rewritten: "rewritten",
  host: "host",
  refused: "refused",
  constant: "computed on loading",
  crossing: "cut",
};

function arrowHead() {
  const geometry = { viewBox: "0 0 6 6", refX: 5.5, refY: 3, markerWidth: 5, markerHeight: 5, orient: "auto" };
  return svg(
    "svg",
    { class: "definitions" },
    svg("marker", { id: "arrow", ...geometry }, svg("path", { d: "M0 0L6 3L0 6z" })),
  );
}

function searchText(item) {
  item.searchText ??= [item.op, item.name, ...(item.rules ?? []), ...(item.outputs ?? []).map(({ name }) => name)]
    .join("\n")
    .toLowerCase();
  return item.searchText;
}

export class Explorer {
  #model;
  #panes = [];
  #panel = html("aside", { "aria-live": "polite" });
  #search = html("input", {
    type: "search",
    placeholder: "Search nodes, operators, tensors and rules",
    "aria-label": "Search the graphs",
    input: () => this.#find(),
    keydown: (event) => event.key === "Enter" && this.#panel.querySelector("li button")?.click(),
  });
  /** Shows the list from which the present item was chosen. */
  #back = () => this.#home();

  constructor(model) {
    this.#model = model;
    const { report, command } = model;
    const onSelect = (item) => this.#select(item, false);
    const noCuts = { stages: [], boundaries: [] };
    if (command !== "cut") this.#panes.push(new Pane("Before", model.before, noCuts, onSelect));
    if (command === "cut" || report.after_fit) {
      this.#panes.push(new Pane(command === "cut" ? "Stages" : "After fit", model.after, report, onSelect));
    }
    const kinds = new Set(this.#panes.flatMap((pane) => pane.items.map((item) => item.kind)));
    const legend = Object.entries(legendNames)
      .filter(([kind]) => kinds.has(kind))
      .map(([kind, name]) => html("span", html(`span.dot.${kind}`), name));
    this.element = html(
      "section.explorer",
      { id: "graph" },
      arrowHead(),
      html("div.toolbar", this.#search, html("div.legend", legend)),
      html(
        "div.panes",
        this.#panes.map((pane) => pane.element),
        this.#panel,
      ),
    );
  }

  /** Draws, once the element is on the page. */
  start() {
    const costliest = this.#model.report.blockers.find(
      (blocker) => blocker.remedy !== "pinned" && blocker.marked.length > 0,
    );
    for (const pane of this.#panes) pane.start(costliest ? this.#firstOf(costliest) : []);
    this.#home();
  }

  /** Goes to a node of the user's file. */
  showNode(name) {
    const [original] = nodesFrom(this.#model.before, this.#model.originsOf([name]));
    this.#jump(this.#model.command === "cut" ? this.#model.after.nodes.find((node) => node.name === name) : original);
  }

  /** Goes to a tensor of the result. */
  showTensor(name) {
    const { items } = this.#panes.at(-1);
    const named = items.filter((item) => item.tensor?.name === name);
    const producer = items.find((item) => item.outputs?.some((tensor) => tensor.name === name));
    this.#jump(named.find((item) => item.boundary) ?? named[0] ?? producer);
  }

  search(text) {
    this.#search.value = text;
    this.#find();
    this.element.scrollIntoView();
  }

  #jump(item) {
    if (!item) return;
    this.#select(item);
    this.element.scrollIntoView();
  }

  #fill(...content) {
    this.#panel.replaceChildren(html("div", content));
    this.#panel.scrollTop = 0;
  }

  #mark(items) {
    for (const pane of this.#panes) pane.mark(items.filter((item) => item.graph === pane.graph));
  }

  /** Moves each pane to the first of its items. */
  #reveal(items) {
    for (const pane of this.#panes) {
      const first = items.find((item) => item.graph === pane.graph);
      if (first) pane.reveal(first);
    }
  }

  /** A blocker's first node, and what becomes of it. */
  #firstOf(blocker) {
    return blocker.marked.slice(0, 1).flatMap((node) => [node, ...counterparts(this.#model, node)]);
  }

  #links(items) {
    return list(items, (item) => itemLink(item, (chosen) => this.#select(chosen)), firstShown);
  }

  #select(item, moveToIt = true) {
    const others = counterparts(this.#model, item);
    this.#reveal(moveToIt ? [item, ...others] : others);
    this.#mark([item, ...others]);
    this.#fill(
      link("← Back", this.#back),
      details(this.#model, item, (chosen) => this.#select(chosen)),
    );
  }

  #home() {
    const { blockers } = this.#model.report;
    const crossings = this.#panes.at(-1).items.filter((item) => item.kind === "crossing");
    const cutReasons = [...new Set(crossings.map((item) => item.boundary.reason))];
    this.#back = () => this.#home();
    this.#mark([]);
    const open = (blocker) => {
      this.#reveal(this.#firstOf(blocker));
      this.#showBlocker(blocker);
    };
    this.#fill(
      blockers.length > 0 && html("h3", "Blockers, the costliest first"),
      list(blockers, (blocker) => blockerCard(blocker, open), firstShown),
      cutReasons.length > 0 && [html("h4", "Why it is cut"), list(cutReasons, sentence, 3)],
      html(
        "p.faint",
        "Click a node for its details, or a stack to unfold it. Drag to pan; hold Ctrl and scroll to zoom.",
      ),
    );
  }

  #showBlocker(blocker) {
    this.#back = () => this.#showBlocker(blocker);
    this.#mark(blocker.marked);
    this.#fill(
      link("← All blockers", () => this.#home()),
      html("h3", blockerTitle(blocker)),
      html("p", remedyBadge(blocker.remedy), html("span.faint", ` ${blockerCost(blocker)}`)),
      reason({ need: blocker.need }),
      this.#links(blocker.marked),
    );
  }

  #find() {
    const words = this.#search.value.toLowerCase().split(" ").filter(Boolean);
    if (words.length === 0) {
      this.#home();
      return;
    }
    const matches = (item) => words.every((word) => searchText(item).includes(word));
    const found = this.#panes.map(({ items, graph }) =>
      [...items, ...graph.nodes.filter((node) => node.owner)].filter(matches),
    );
    this.#back = () => this.#find();
    this.#mark(found.flat());
    this.#fill(
      html("h3", countOf(found.flat().length, "result")),
      found.map(
        (items, index) => items.length > 0 && [html("h4", this.#panes[index].element.ariaLabel), this.#links(items)],
      ),
    );
  }
}

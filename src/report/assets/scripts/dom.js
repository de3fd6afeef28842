// Builds elements. Strings only ever become text nodes or attribute values, never markup.

const pageLength = 200;

function fill(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(key, value);
    else element.setAttribute(key, value);
  }
  for (const child of children.flat(Number.POSITIVE_INFINITY)) {
    if (child) element.append(child);
  }
  return element;
}

/** `html("p.note", "text", child)`. A leading object holds attributes and listeners. Falsy children are skipped. */
export function html(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  const element = document.createElement(tag);
  element.classList.add(...classes);
  return fill(element, attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function link(text, action) {
  return html("button.link", { type: "button", click: action }, text);
}

/** Appends the first few items to `parent`. Returns a button that appends more, if there are any. */
function appendSome(parent, items, render, first) {
  let shown = 0;
  const more = link("", () => show(pageLength));
  const show = (count) => {
    parent.append(...items.slice(shown, shown + count).map(render));
    shown += count;
    more.textContent = `Show ${Math.min(items.length - shown, pageLength)} more`;
    if (shown >= items.length) more.remove();
  };
  show(first);
  more.classList.add("more");
  return shown < items.length && more;
}

export function list(items, render, first = 8) {
  const element = html("ul");
  return [element, appendSome(element, items, (item) => html("li", render(item)), first)];
}

/** A column whose title starts with ">" is aligned to the right. */
export function table(columns, items, cells, first = 16) {
  const cell = (tag, content, index) => html(columns[index].startsWith(">") ? `${tag}.number` : tag, content);
  const head = columns.map((title, index) => cell("th", title.replace(/^>/, ""), index));
  const row = (item) => cells(item).map((content, index) => cell("td", content, index));
  const body = html("tbody");
  const more = appendSome(body, items, (item) => html("tr", row(item)), first);
  return [html("div.table", html("table", html("thead", html("tr", head)), body)), more];
}

export function command(text, title) {
  const code = html("code", text);
  const copy = async ({ target }) => {
    getSelection().selectAllChildren(code);
    await navigator.clipboard?.writeText(text);
    target.textContent = navigator.clipboard ? "Copied" : "Selected";
  };
  return html(
    "div.command",
    title && html("b.unbroken", title),
    code,
    html("button", { type: "button", click: copy }, "Copy"),
  );
}

// Numbers and names as the text report spells them.

export function whole(number) {
  return number.toLocaleString("en");
}

export function countOf(count, noun) {
  return `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** "100%" only for all, and "0%" only for none. */
export function share(part, total) {
  if (part >= total) return "100%";
  if (part <= 0) return "0%";
  const percent = (100 * part) / total;
  if (percent < 1) return "<1%";
  return `${percent > 99 ? Math.min(percent, 99.9).toFixed(1) : percent.toFixed(0)}%`;
}

export function significant(number) {
  return String(Number(number.toPrecision(3)));
}

export function amount(number, unit = "") {
  const power = Math.min(Math.floor(Math.log10(Math.max(number, 1)) / 3), 4);
  return `${significant(number / 1000 ** power)} ${["", "k", "M", "G", "T"][power]}${unit}`.trim();
}

/** JSON has null in place of an infinity. */
export function rangeText([low, high]) {
  if (low === null && high === null) return "unknown";
  return `${low === null ? "−∞" : significant(low)} to ${high === null ? "∞" : significant(high)}`;
}

export function errorText(error) {
  if (error === null) return "∞";
  return error === 0 ? "0" : error.toExponential(1);
}

export function tensorType({ type, shape }) {
  return shape ? `${type}[${shape.map((size) => size ?? "?").join(",")}]` : type;
}

export function shortList(words, most) {
  const shown = words.slice(0, most).join(", ");
  return words.length > most ? `${shown} and ${words.length - most} more` : shown;
}

/** Long names differ at their ends. */
export function lastPart(name, length) {
  return name.length > length ? `…${name.slice(1 - length)}` : name;
}

/** "Gelu" for "com.microsoft:Gelu". */
export function bareOp(op) {
  return op.slice(op.lastIndexOf(":") + 1);
}

export function capitalized(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** A first word such as "keep_dims" is a name, and keeps its case. */
export function sentence(clause) {
  const text = /^[a-z]+ /.test(clause) ? capitalized(clause) : clause;
  return text.endsWith(".") ? text : `${text}.`;
}

/** [value, count] pairs, the most frequent first. */
export function tally(values) {
  const counts = new Map();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]);
}

// Findings that both the side panel and the sections show.
import { html, list } from "./dom.js";
import { sentence } from "./format.js";

const remedies = {
  pinned: ["device", "pinning cures it"],
  rewritten: ["rewritten", "rewritten"],
  host: ["host", "goes to the host"],
  none: ["refused", "no cure"],
};

export function badge(kind, text) {
  return html(`span.badge.${kind}`, text);
}

export function remedyBadge(remedy) {
  return remedy in remedies && badge(...remedies[remedy]);
}

/** What the target needs, and what it was given. */
export function reason({ need, found }) {
  return html("p.reason", sentence(need), found && html("span.found", `Found: ${found}`));
}

export function routesTried({ routes }) {
  if (routes.length === 0) return html("p.faint", "No rule rewrites it.");
  return list(routes, (route) => [html("code", route.rule), html("span.faint", ` ${route.blocked_by}`)], 4);
}

export function int8Error({ int8_error: error, worst_channel_int8_error: worst }) {
  if (error === null) return "";
  const channel = html(worst > 0.25 ? "span.bad" : "span.faint", `(${(100 * worst).toFixed(0)}%)`);
  return [`${(100 * error).toFixed(1)}% `, channel];
}

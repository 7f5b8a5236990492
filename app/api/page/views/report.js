// The service's report, in a shadow root that keeps its style and the page's apart.

import { takeRemedy } from "../analysis.js";
import { button, render } from "../dom.js";
import { canTake, offered } from "../settings.js";

const rules = { createHTML: (html) => html }; // the service wrote it, and escaped the users' text
const policy = window.trustedTypes?.createPolicy("report", rules) ?? rules;
const drawn = new WeakMap();

export function drawReport(host, shown) {
  if (drawn.get(host) === shown.report) return;
  drawn.set(host, shown.report);
  const parsed = new DOMParser().parseFromString(policy.createHTML(shown.report), "text/html");
  // The page has its own main and h1, so the report steps down a level.
  for (const heading of parsed.querySelectorAll("h1, h2, h3")) heading.ariaLevel = Number(heading.tagName[1]) + 1;
  for (const span of parsed.querySelectorAll(".remedy")) render(span, remedyButton(span, shown));
  const { className, childNodes } = parsed.querySelector("main");
  const report = Object.assign(document.createElement("div"), { className });
  report.append(...childNodes);
  (host.shadowRoot ?? host.attachShadow({ mode: "open" })).replaceChildren(parsed.querySelector("style"), report);
}

/** In place of the report's words for a remedy. The model's own warnings have their buttons on its card. */
function remedyButton({ dataset: { query, description }, textContent }, shown) {
  const isOnCard = shown.model.warnings.some(({ remedies }) => remedies.some((remedy) => remedy.query === query));
  if (isOnCard || !canTake({ query }, offered(shown), shown.settings)) return [];
  const attributes = { part: "remedy", "data-query": query };
  return [" ", button(description ?? textContent, () => takeRemedy({ query }), attributes)];
}

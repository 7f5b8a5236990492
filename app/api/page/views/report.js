// The service's report, in a shadow root that keeps its style and the page's apart.

import { remediesFor } from "../advice.js";
import { takeRemedy } from "../analysis.js";
import { button, render } from "../dom.js";
import { offered } from "../settings.js";

const rules = { createHTML: (html) => html }; // the service wrote it, and escaped the users' text
const policy = window.trustedTypes?.createPolicy("report", rules) ?? rules;
const drawn = new WeakMap();

export function drawReport(host, shown) {
  if (!host || drawn.get(host) === shown.report) return;
  drawn.set(host, shown.report);
  const parsed = new DOMParser().parseFromString(policy.createHTML(shown.report), "text/html");
  // The page has its own main and h1, so the report steps down a level.
  for (const heading of parsed.querySelectorAll("h1, h2, h3")) heading.ariaLevel = Number(heading.tagName[1]) + 1;
  for (const span of parsed.querySelectorAll(".api")) render(span, remedyButtons(span.textContent, shown));
  const { className, childNodes } = parsed.querySelector("main");
  const report = Object.assign(document.createElement("div"), { className });
  report.append(...childNodes);
  (host.shadowRoot ?? host.attachShadow({ mode: "open" })).replaceChildren(parsed.querySelector("style"), report);
}

/** In place of a sentence that tells a programmer what to send. The model's own warnings have theirs on its card. */
function remedyButtons(message, shown) {
  if (shown.model.warnings.some((warning) => warning.message.endsWith(message.trim()))) return [];
  return remediesFor({ message })
    .filter(({ changes }) => changes.every(({ name }) => offered(shown).includes(name)))
    .map((remedy) => [" ", button(remedy.caption, () => takeRemedy(remedy), { part: "remedy" })]);
}

// The service's report, in a shadow root that keeps its style and the page's apart.

import { captionOf, partsOf } from "../advice.js";

const rules = { createHTML: (html) => html }; // the service wrote it, and escaped the users' text
const policy = window.trustedTypes?.createPolicy("report", rules) ?? rules;
const drawn = new WeakMap();

export function drawReport(host, html) {
  if (!host || drawn.get(host) === html) return;
  drawn.set(host, html);
  const parsed = new DOMParser().parseFromString(policy.createHTML(html), "text/html");
  // The page has its own main and h1, so the report steps down a level.
  for (const heading of parsed.querySelectorAll("h1, h2, h3")) heading.ariaLevel = Number(heading.tagName[1]) + 1;
  // Its cautions name the API's options, which go by other names here.
  const worded = (part) =>
    part.name ? Object.assign(document.createElement("em"), { textContent: captionOf(part) }) : part;
  for (const item of parsed.querySelectorAll("li:not(:has(*))")) {
    item.replaceChildren(...partsOf(item.textContent).map(worded));
  }
  const { className, childNodes } = parsed.querySelector("main");
  const report = Object.assign(document.createElement("div"), { className });
  report.append(...childNodes);
  (host.shadowRoot ?? host.attachShadow({ mode: "open" })).replaceChildren(parsed.querySelector("style"), report);
}

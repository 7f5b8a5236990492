// A model's figures and warnings, and its report.

import { byId, element, number, percent } from "./dom.js";

const report = byId("report").attachShadow({ mode: "open" }); // keeps its style and the page's apart
const rules = { createHTML: (html) => html }; // the service wrote it, and escaped the users' text
const policy = window.trustedTypes?.createPolicy("report", rules) ?? rules;

export function hideResult() {
  byId("result").hidden = byId("report").hidden = true;
}

export function showModel(model) {
  const facts = {
    Rows: number(model.n_samples),
    Columns: number(model.n_features),
    Components: number(model.n_components),
    "Variance kept": percent(model.retained_variance_ratio),
  };
  const fact = ([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
  byId("result-name").textContent = model.description || model.id;
  byId("facts").replaceChildren(...Object.entries(facts).map(fact));
  byId("warnings").replaceChildren(...model.warnings.map(({ message }) => element("li", {}, message)));
  byId("result").hidden = false;
  byId("report").hidden = byId("save-report").hidden = true;
}

export function showReport(html) {
  const parsed = new DOMParser().parseFromString(policy.createHTML(html), "text/html");
  // The page has its own main and h1, so the report steps down a level.
  for (const heading of parsed.querySelectorAll("h1, h2, h3")) heading.ariaLevel = Number(heading.tagName[1]) + 1;
  const { className, childNodes } = parsed.querySelector("main");
  report.replaceChildren(parsed.querySelector("style"), element("div", { className }, ...childNodes));
  byId("report").hidden = byId("save-report").hidden = false;
}

// Choosing the label columns, among as many as a table may have.

import { byId, element, number } from "./dom.js";

const MOST_SHOWN = 100;
const [search, colour] = [byId("label-search"), byId("settings").elements.color_by];

let known = []; // the names that the service has mentioned
let fixed = new Set(); // labels that nobody asked for, such as text
const chosen = new Set();

export const chosenLabels = () => [...chosen];

export function clearLabels() {
  [known, fixed, search.value] = [[], new Set(), ""];
  chosen.clear();
  draw();
}

export function learnColumns(names) {
  known = [...new Set([...known, ...names])];
  draw();
}

export function learnModel(model) {
  fixed = new Set(model.label_columns.filter((name) => !chosen.has(name)));
  known = [...new Set([...model.label_columns, ...chosen, ...model.columns])];
  draw();
}

export function chooseLabel(name) {
  chosen.add(name);
  learnColumns([name]);
}

function draw() {
  const wanted = search.value.trim();
  const found = known.filter((name) => name.toLowerCase().includes(wanted.toLowerCase()));
  // The columns of a refused file are not all known, so a name can be typed too.
  const shown = wanted && !found.length ? [wanted] : found.slice(0, MOST_SHOWN);
  const more = found.length - shown.length;
  byId("labels").replaceChildren(
    ...shown.map(checkbox),
    more > 0 ? element("p", { className: "hint" }, `Search to find the other ${number(more)}.`) : "",
  );
  drawColours();
}

function checkbox(name) {
  const box = element("input", { type: "checkbox", checked: chosen.has(name) || fixed.has(name) });
  box.disabled = fixed.has(name);
  box.onchange = () => {
    chosen[box.checked ? "add" : "delete"](name);
    if (!known.includes(name)) known.push(name);
    drawColours();
  };
  return element("label", {}, box, name);
}

function drawColours() {
  const options = [...fixed, ...chosen].map((name) => new Option(name, name, false, name === colour.value));
  colour.replaceChildren(new Option("Automatic", ""), ...options);
}

search.oninput = draw;

// The scores plot, with its controls and the row that is chosen in it.

import { button, h, hint, instead } from "../dom.js";
import { changeView, chooseRow, holds } from "../pictures.js";
import { groupsOf } from "../plot/colors.js";
import { MOST_RINGED } from "../plot/paint.js";
import { Scatter, ZOOM_STEP } from "../plot/scatter.js";
import { remembering } from "../remembering.js";
import { update } from "../state.js";
import { counted, figure, listing, number, percent } from "../text.js";
import { select } from "./controls.js";
import { refusalCard } from "./messages.js";

const MOST_MATCHES = 6;
const MOST_FLAGGED = 200;
const KEYS = "Arrow keys move from row to row, + and − zoom, and 0 shows all.";

const drawnViews = new WeakMap(); // by points: the plot keeps its view while those for another are fetched
let plot = null; // {host, scatter}

const groupsFor = remembering((points, column) => groupsOf(points.cells[column] ?? points.numbers.map(() => "Rows")));
const onShow = remembering((groups, hidden) => groups.filter(({ name }) => !hidden.includes(name)));
const indexesOf = remembering((points) => new Map(points.numbers.map((row, index) => [row, index])));
const flaggedIn = remembering(
  ({ numbers, flagged }) => new Set([...numbers.keys()].filter((index) => numbers[index] in flagged)),
);
const textsOf = remembering(({ numbers, labels, cells }) =>
  numbers.map((_, index) => labels.map((name) => `\n${cells[name][index] ?? ""}\n`).join("").toLowerCase()),
);

/** The rows whose number is the search or whose labels hold it, whole matches first. */
const matchesOf = remembering((points, search) => {
  if (!search) return new Set();
  const texts = textsOf(points);
  const holding = (part) => [...texts.keys()].filter((index) => texts[index].includes(part));
  const numbered = indexesOf(points).get(Number(search.replace(/^row /, ""))) ?? [];
  return new Set(holding(`\n${search}\n`).concat(numbered, holding(search)));
});

export function explorerCard(state) {
  const { points } = state.shown ?? {};
  if (!points) return null;
  if (holds(points, state.view)) drawnViews.set(points, state.view);
  const view = drawnViews.get(points) ?? {};
  const column = view.color_by || points.color_by;
  const groups = groupsFor(points, column);
  const scene = sceneOf(state, groups, column, axesOf(points, view));
  return h("section", { id: "explorer", class: "card", "aria-labelledby": "explorer-title" },
    h("h2", { id: "explorer-title" }, "Explore the rows"),
    h("div", { class: "controls" },
      colorControl(points.columns, state.view.color_by || column),
      points.components.length > 1 && axisControls(points, axesOf(points, state.view)),
      finder(state, scene),
    ),
    state.rowSearch.trim() && matches(points, scene),
    h("div", { class: "stage" },
      plotArea(scene),
      h("div", { class: "aside" },
        column && legend(state, groups, column),
        flaggedControl(points, scene),
        chosenRow(scene),
      ),
    ),
    points.total > points.numbers.length &&
      h("p", { id: "sampled", class: "hint" },
        `A sample: ${number(points.numbers.length)} of ${number(points.total)} rows, with the most anomalous. `,
        "The search and the counts cover the sample, and a download has every row.",
      ),
    state.chosenRow?.picture && contributions(state.chosenRow),
    refusalCard(state, "row"),
  );
}

/** A single component is drawn against the rows' numbers. */
function sceneOf({ shown: { points }, hiddenGroups, rowSearch, chosenRow }, groups, column, axes) {
  const titles = axes.map((axis) => titleOf(points.components[axis - 1]));
  const isLine = axes.length === 1;
  return {
    x: isLine ? points.numbers : points.scores[axes[0]],
    y: points.scores[axes.at(-1)],
    titles: isLine ? ["Row", ...titles] : titles,
    groups: onShow(groups, hiddenGroups),
    names: points.names,
    flagged: flaggedIn(points),
    found: matchesOf(points, rowSearch.trim().toLowerCase()),
    chosen: indexesOf(points).get(chosenRow?.number),
    describe: (index) => description(points, index, column, axes),
    choose: (index) => chooseRow(points.numbers[index] ?? null),
  };
}

function plotArea(scene) {
  const label = `Scores: ${counted(scene.x.length, "row")}, by ${listing.format(scene.titles)}. ${KEYS}`;
  const mount = (host) => draw(host, scene);
  return h("div", {},
    h("div", { id: "plot", tabindex: 0, role: "application", "aria-label": label, foreign: true, mount }),
    h("div", { class: "buttons" },
      button("+", () => plot.scatter.zoom(ZOOM_STEP), { "aria-label": "Zoom in" }),
      button("−", () => plot.scatter.zoom(1 / ZOOM_STEP), { "aria-label": "Zoom out" }),
      button("Show all", () => plot.scatter.reset()),
      h("span", { class: "hint for-mouse" }, "Drag a box to zoom, and drag with Shift to move."),
      h("span", { class: "hint for-keys" }, KEYS),
    ),
  );
}

function draw(host, scene) {
  if (plot?.host !== host) {
    plot?.scatter.destroy();
    plot = { host, scatter: new Scatter(host) };
  }
  plot.scatter.show(scene);
}

const axesOf = ({ components }, { x_component, y_component }) =>
  x_component ? [x_component, y_component] : ["1", "2"].slice(0, components.length);

const titleOf = ({ name, ratio }) => `${name} (${percent(ratio)})`;

const nameOf = ({ names, numbers }, index) => names?.[index] || `Row ${number(numbers[index])}`;

const control = (id, label, make) =>
  h("div", { key: id, class: "field" }, h("label", { for: id }, label), make({ id }));

/** Remembered, since a wide table makes thousands of choices. */
const colorControl = remembering((columns, column) => {
  const choices = new Map([...(column ? [] : [["", "Nothing"]]), ...columns.map((name) => [name, name])]);
  const choose = (color_by) => changeView({ color_by });
  return control("color-by", "Colour by", (id) => select(choices, column ?? "", choose, id));
});

/** Choosing the component that the other axis has swaps the two. */
function axisControls({ components }, [x, y]) {
  const choices = new Map(components.map((component, index) => [String(index + 1), titleOf(component)]));
  const across = (chosen) => changeView({ x_component: chosen, y_component: chosen === y ? x : y });
  const up = (chosen) => changeView({ x_component: chosen === x ? y : x, y_component: chosen });
  return [
    control("across", "Across", (id) => select(choices, x, across, id)),
    control("up", "Up", (id) => select(choices, y, up, id)),
  ];
}

function finder({ rowSearch }, { found, choose }) {
  const oninput = ({ target }) => update({ rowSearch: target.value });
  return h("form", { role: "search", onsubmit: instead(() => choose([...found][0])) },
    control("row-search", "Find a row", (id) =>
      h("input", { ...id, type: "search", placeholder: "Name or number", value: rowSearch, oninput }),
    ),
  );
}

function matches(points, { found, choose }) {
  const match = (index) => button(nameOf(points, index), () => choose(index), { key: index, class: "chip" });
  return h("p", { id: "matches", class: "buttons" },
    h("span", { class: "hint", "aria-live": "polite" }, `${counted(found.size, "row")} found`),
    [...found].slice(0, MOST_MATCHES).map(match),
  );
}

function legend({ hiddenGroups }, groups, column) {
  const entry = ({ name, color, members }) => {
    const isHidden = hiddenGroups.includes(name);
    const toggled = isHidden ? hiddenGroups.filter((one) => one !== name) : [...hiddenGroups, name];
    const toggle = () => update({ hiddenGroups: toggled });
    const swatch = h("span", { class: "swatch", mount: ({ style }) => (style.color = color) });
    const words = [swatch, h("bdi", {}, name), h("span", { class: "hint" }, number(members.length))];
    return button(words, toggle, { key: name, "aria-pressed": String(!isHidden), title: isHidden ? "Show" : "Hide" });
  };
  return h("div", { id: "legend", role: "group", "aria-label": `Groups of ${column} on show` }, groups.map(entry));
}

function flaggedControl(points, { flagged, chosen, choose }) {
  if (!flagged.size) return hint("No row is flagged.");
  const rows = [...flagged].slice(0, MOST_FLAGGED).map((index) => [String(index), nameOf(points, index)]);
  const choices = new Map([["", "Choose one"], ...rows]);
  const value = choices.has(String(chosen)) ? String(chosen) : "";
  const ringed = flagged.size > MOST_RINGED ? `the worst ${MOST_RINGED} ringed` : "ringed in red";
  return control("flagged", `${counted(flagged.size, "flagged row")}, ${ringed}`, (id) =>
    select(choices, value, (index) => choose(index ? Number(index) : null), id),
  );
}

const chosenRow = ({ chosen, describe }) =>
  h("div", { id: "chosen-row", "aria-live": "polite" },
    chosen == null ? hint("Point at a row to see its name, or tap it.") : describe(chosen),
  );

function description(points, index, column, axes) {
  const row = points.numbers[index];
  const cell = (value) => (typeof value === "number" ? figure(value, 7) : (value ?? ""));
  const facts = [
    ...(points.names?.[index] ? [["Row", number(row)]] : []),
    ...[...new Set([...points.labels, column ?? []].flat())].map((name) => [name, cell(points.cells[name][index])]),
    ...axes.map((axis) => [points.components[axis - 1].name, figure(points.scores[axis][index])]),
  ].filter(([, value]) => value !== nameOf(points, index));
  const blamed = points.flagged[row];
  return [
    h("strong", {}, nameOf(points, index)),
    h("dl", {}, facts.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)])),
    blamed && h("p", { class: "failure" }, blamed.length ? `Flagged, for ${listing.format(blamed)}` : "Flagged"),
  ];
}

const contributions = ({ picture, number: row }) =>
  h("img", { id: "contributions", src: picture, alt: `Each column's part in the alarm for row ${row}` });

// What the table on screen suggests doing. Each suggestion is {key, text, remedies}, and its remedies set options as
// the service's own do. These are guesses from twenty rows, so nothing is done until a button is pressed.

import { chosenRoles } from "./roles.js";
import { given } from "./settings.js";

const WIDE = 30; // columns
const TARGET_NAME = /target|class|label|quality|grade|diagnos|outcome|response|^y$/i;

const remedy = (description, options) => ({ description, query: String(new URLSearchParams(options)) });
const isWhole = (cell) => /^\d+$/.test(cell);
const median = (values) => Float64Array.from(values).sort()[values.length >> 1];
const isDistinct = (cells) => new Set(cells).size === cells.length;

/** The preview, by columns: {name, role, cells}, with those of numbers apart from the labels. */
export function survey({ columns, rows }) {
  const all = columns.map((column, index) => ({ ...column, cells: rows.map((row) => row[index] ?? "") }));
  const withRole = (role) => all.filter((column) => column.role === role);
  return { all, numbers: withRole("feature"), labels: withRole("label") };
}

export function suggestionsFor(table, settings, model) {
  const isSet = (name) => given(settings, name).length > 0;
  const roles = chosenRoles(settings);
  const kinds = [
    table && !isSet("pivot_index") && longTable(table),
    table && !isSet("preprocess") && (spectra(table, roles) || counts(table, model, isSet("transpose"))),
  ];
  const general = [table && model && codedClasses(table, roles), model && rotation(model)];
  return (kinds.some(Boolean) ? kinds : general).filter(Boolean);
}

function rotation(model) {
  const { n_features, n_samples, explained_variance_ratio: ratios } = model;
  const isPlain = model.center && !model.vector_column && model.rotation === "none" && model.preprocess === "none";
  const hasTwoThemes = ratios[1] * n_features > 1.2; // the second component holds more than one column's share
  if (!isPlain || !hasTwoThemes || n_features > Math.min(200, n_samples)) return null;
  return {
    key: "rotation",
    text: "Rotated components each follow a few columns, so they are easier to name.",
    remedies: [
      remedy("Rotate the components", { rotation: "varimax" }),
      remedy("Rotate, and let them correlate", { rotation: "oblimin" }),
    ],
  };
}

/** The columns whose names are points on an axis, such as "NIR.900 nm", if there are many and in order. */
function spectrumIn(numbers) {
  const placed = numbers
    .map((column) => ({ column, at: parseFloat(column.name.match(/\d+(\.\d+)?/)?.[0]) }))
    .filter(({ at }) => at >= 0);
  const steps = placed.slice(1).map(({ at }, index) => Math.sign(at - placed[index].at));
  if (placed.length < WIDE || !steps.every((step) => step && step === steps[0])) return [];
  if (placed.every(({ at }) => at > 1800 && at < 2100)) return []; // years
  // Columns can be numbered too, but only in a spectrum is each cell close to the next.
  const row = placed.map(({ column }) => parseFloat(column.cells.at(-1)?.replace(",", ".")));
  const gap = (lag) => median(row.slice(lag).map((value, index) => Math.abs(value - row[index])));
  return gap(1) < gap(Math.floor(row.length / 3)) / 3 ? placed.map(({ column }) => column) : [];
}

function spectra({ numbers }, roles) {
  const spectrum = new Set(spectrumIn(numbers));
  if (!spectrum.size) return null;
  // A step works along the row, so a column that is no part of the spectrum must stay out of it.
  const aside = numbers
    .filter((column) => !spectrum.has(column) && !roles.has(column.name))
    .map(({ name }) => ["label_columns", name]);
  const steps = (preprocess) => [["preprocess", preprocess], ["scaling", "none"], ...aside];
  return {
    key: "spectra",
    text: "These look like spectra. Their baseline and brightness can hide the chemistry.",
    remedies: [
      remedy("Even out each spectrum (SNV)", steps("snv")),
      remedy("Take the first derivative", steps("savgol:11:2:1")),
      remedy("Do both", steps("snv,savgol:11:2:1")),
    ],
  };
}

function counts({ numbers, labels }, model, isFlipped) {
  const cells = numbers.slice(0, 500).flatMap((column) => column.cells);
  if (!cells.length || !cells.every(isWhole) || model?.warnings.some(({ code }) => code === "size_effect")) return null;
  if (Math.max(...cells) < Math.max(100, 8 * median(cells))) return null; // counts have a long tail
  const steps = { preprocess: "cpm,log1p", scaling: "none" };
  const mostVariable = (count) => count > 500 && { most_variable: 500 };
  const hasGenesInRows = !isFlipped && labels.length === 1 && model?.n_samples >= Math.max(500, 10 * numbers.length);
  const way = hasGenesInRows
    ? remedy("Compare the columns, as samples", { transpose: true, ...steps, ...mostVariable(model.n_samples) })
    : numbers.length >= WIDE && remedy("Scale and take logarithms", { ...steps, ...mostVariable(numbers.length) });
  const text = "These look like counts. Samples compare fairly once they have the same total, on a log scale.";
  return way ? { key: "counts", text, remedies: [way] } : null;
}

/** Two columns that together name a cell, and one of values. A time stamp may follow. */
function longTable({ all, numbers, labels }) {
  const three = all.length === 4 && /time|date/i.test(all[3].name) ? all.slice(0, 3) : all;
  const [rows, columns, values] =
    numbers.length === 1 && labels.length >= 2 ? [labels[0], labels[1], numbers[0]] : three;
  if (!numbers.includes(values) || (three.length !== 3 && numbers.length !== 1)) return null;
  const keys = [rows, columns];
  const areKeys = keys.every(({ role, cells }) => role === "label" || cells.every(isWhole));
  const repeats = (column) => new Set(column.cells).size <= column.cells.length / 2;
  const pairs = rows.cells.map((cell, index) => JSON.stringify([cell, columns.cells[index]]));
  if (!areKeys || !isDistinct(pairs) || !(numbers.length === 1 || keys.some(repeats))) return null;
  const pivot = (index, across) => ({ pivot_index: index.name, pivot_columns: across.name, pivot_values: values.name });
  return {
    key: "long",
    text: `This looks like a long table, with a line for each “${rows.name}” and “${columns.name}”.`,
    remedies: [
      remedy(`One row for each “${rows.name}”`, pivot(rows, columns)),
      remedy(`One row for each “${columns.name}”`, pivot(columns, rows)),
      remedy("Treat as ratings, to recommend", { ...pivot(rows, columns), pivot_fill: 0, center: false }),
    ],
  };
}

/** Columns of a few small whole numbers, among measurements that are not. */
function codedClasses({ numbers }, roles) {
  const isCode = ({ cells }) => cells.length >= 20 && cells.every((cell) => /^\d$/.test(cell));
  const coded = numbers.filter(isCode);
  const likely = coded.filter(({ name }) => !roles.has(name) && (coded.length <= 2 || TARGET_NAME.test(name)));
  if (!likely.length || numbers.length < 4) return null;
  return {
    key: "class",
    text: "A column of a few small numbers may be a class, and no measurement.",
    remedies: likely
      .slice(0, 2)
      .map(({ name }) => remedy(`Colour by “${name}”, and do not analyse it`, { label_columns: name })),
  };
}

/** The columns that are likely to be worth predicting: classes, and numbers that stand apart from the rest. */
export function likelyTargets({ all, numbers }, { cells, total }) {
  const spectrum = new Set(spectrumIn(numbers));
  const levels = ({ name }) => new Set(Object.hasOwn(cells, name) ? cells[name].filter(Boolean) : []).size;
  const isLikely = (column) =>
    column.role === "label"
      ? levels(column) >= 2 && levels(column) <= 10
      : column.role === "feature" && (spectrum.size ? !spectrum.has(column) : TARGET_NAME.test(column.name));
  return total < 20
    ? []
    : all
        .filter(isLikely)
        .slice(0, 3)
        .map(({ name }) => name);
}

/** Whether the rows have names and nothing else to tell their groups by. */
export const lacksGroups = ({ labels }) => labels.length === 1 && isDistinct(labels[0].cells);

// What the table on screen suggests doing. Each suggestion is {key, text, remedies}, and its remedies set options as
// the service's own do. These are guesses from twenty rows, so nothing is done until a button is pressed.

import { given } from "./settings.js";

const WIDE = 30; // columns
const TARGET_NAME = /target|class|label|quality|grade|diagnos|outcome|response|^y$/i;

const remedy = (description, options) => ({ description, query: String(new URLSearchParams(options)) });
const isWhole = (cell) => /^\d+$/.test(cell);
const isDistinct = (cells) => new Set(cells).size === cells.length;

/** The preview, by columns: {name, role, cells}, with those of numbers apart from the labels. */
export function survey({ columns, rows }) {
  const all = columns.map((column, index) => ({ ...column, cells: rows.map((row) => row[index] ?? "") }));
  const withRole = (role) => all.filter((column) => column.role === role);
  return { all, numbers: withRole("feature"), labels: withRole("label") };
}

export function suggestionsFor(table, settings, model) {
  const isSet = (name) => given(settings, name).length > 0;
  const found = [
    table && !isSet("pivot_index") && longTable(table),
    table && !isSet("preprocess") && (spectra(table) || counts(table, model, isSet("transpose"))),
  ].filter(Boolean);
  return found.length ? found : [model && rotation(model)].filter(Boolean);
}

function rotation({ n_components, n_features, n_samples, rotation: chosen, center, vector_column, preprocess }) {
  const isReadable = n_features >= 5 && n_features <= Math.min(200, n_samples) && n_components >= 2;
  if (!isReadable || !center || vector_column || ![chosen, preprocess].every((one) => !one || one === "none"))
    return null;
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
  // Columns can be numbered too, but only in a spectrum is each cell close to the next.
  const row = placed.map(({ column }) => parseFloat(column.cells[0]?.replace(",", ".")));
  const gap = (lag) =>
    row.slice(lag).reduce((sum, value, index) => sum + Math.abs(value - row[index]), 0) / (row.length - lag);
  return gap(1) < gap(Math.floor(row.length / 3)) / 3 ? placed.map(({ column }) => column) : [];
}

function spectra({ numbers }) {
  const spectrum = new Set(spectrumIn(numbers));
  if (!spectrum.size) return null;
  // A step works along the row, so a column that is no part of the spectrum must stay out of it.
  const aside = numbers.filter((column) => !spectrum.has(column)).map(({ name }) => ["label_columns", name]);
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
  const sorted = Float64Array.from(cells).sort();
  if (sorted.at(-1) < Math.max(100, 8 * sorted[sorted.length >> 1])) return null; // counts have a long tail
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

/** The columns that are likely to be worth predicting: classes, and numbers that stand apart from the rest. */
export function likelyTargets({ all, numbers }, model) {
  const spectrum = new Set(spectrumIn(numbers));
  const isLikely = (column) =>
    column.role === "label"
      ? new Set(column.cells).size <= Math.min(10, column.cells.length / 2)
      : column.role === "feature" && (spectrum.size ? !spectrum.has(column) : TARGET_NAME.test(column.name));
  return model.n_samples < 20
    ? []
    : all
        .filter(isLikely)
        .slice(0, 3)
        .map(({ name }) => name);
}

/** Whether the rows have names and nothing else to tell their groups by. */
export const lacksGroups = ({ labels }) => labels.length === 1 && isDistinct(labels[0].cells);

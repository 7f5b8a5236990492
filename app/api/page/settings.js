// Settings are values, {option: [string, …]}, and these are the pure functions on them.

import { fieldOf, LISTED_NAMES } from "./fields.js";
import { takes } from "./schema.js";

const RIVALS = [
  ["n_components", "variance_threshold", "selection"],
  ["header", "header_rows"],
]; // one of each will do
const GAP_OPTIONS = ["missing", "na_values"]; // with a stored model, these are for the table that it scores
const SET_BY_THE_PAGE = ["format", "table_name"];

/** The values that were given. A field that is being typed in may hold blank lines. */
export const given = (settings, name) => (settings[name] ?? []).filter((value) => value.trim() || value === " ");

/** The values that hold, given or not. */
export function inForce(settings, name) {
  const { fallback } = fieldOf(name);
  const values = given(settings, name);
  return values.length ? values : [typeof fallback === "function" ? fallback(settings) : fallback].filter(Boolean);
}

export const differences = (one, other) =>
  Object.keys({ ...one, ...other }).filter(
    (name) => JSON.stringify(inForce(one, name)) !== JSON.stringify(inForce(other, name)),
  );

export function withValues(settings, name, values) {
  const rivals = RIVALS.find((names) => names.includes(name)) ?? [];
  return {
    ...Object.fromEntries(Object.entries(settings).filter(([other]) => !rivals.includes(other))),
    [name]: values,
  };
}

/** A list gains the value, and any other option is set to it. A column has one role at a time. */
export function withValue(settings, name, value) {
  const { isList, role } = fieldOf(name);
  if (given(settings, name).includes(value)) return settings;
  return withValues(
    role ? withoutRole(settings, value) : settings,
    name,
    isList ? [...given(settings, name), value] : [value],
  );
}

/** What a remedy sets, as {name, value} pairs. */
export const changesOf = ({ query }) => [...new URLSearchParams(query)].map(([name, value]) => ({ name, value }));

/** Whether a remedy sets only the options named, and would change the settings. */
export function canTake(remedy, names, settings) {
  const changes = changesOf(remedy);
  const isNew = ({ name, value }) => !given(settings, name).includes(value);
  return changes.every(({ name }) => names.includes(name)) && changes.some(isNew);
}

export const withoutRole = (settings, column) =>
  Object.fromEntries(
    Object.entries(settings).map(([name, values]) => [
      name,
      values.filter((value) => !fieldOf(name).role || value !== column),
    ]),
  );

/** The options that can be changed in a stored model, without its rows. */
export const derivable = (model) =>
  model.growable === false
    ? []
    : [...takes.derive.keys()].filter((name) => !fieldOf(name).needsRows && !GAP_OPTIONS.includes(name));

/** The options with which a table's rows are read, whatever is done with them. */
export const readingOptions = () =>
  [...takes.transform.keys()].filter(
    (name) => takes.reportRows.has(name) && takes.fit.has(name) && name !== "label_columns",
  );

export const reportOptions = (table) =>
  [...takes[table ? "reportRows" : "report"].keys()].filter(
    (name) => ![...SET_BY_THE_PAGE, "label_columns"].includes(name),
  );

export const downloadOptions = () =>
  ordered([...takes.transform.keys()].filter((name) => fieldOf(name).group === "download"));

/** The options that would have an effect on this draft. */
export const offered = ({ table, stored }) =>
  ordered([...(stored ? derivable(stored) : takes.fit.keys()), ...reportOptions(table)]).filter(
    (name) => fieldOf(name).group !== "download",
  );

const ordered = (names) => [...new Set([...LISTED_NAMES.filter((name) => names.includes(name)), ...names])];

/** Those of a model's own options that are named. Its `n_components` is one of them only if no rule chose it. */
export function settingsOf(model, names = derivable(model).filter((name) => !fieldOf(name).role)) {
  const options = { ...model, n_components: model.variance_threshold || model.selection ? null : model.n_components };
  return Object.fromEntries(
    names.filter((name) => name in options).map((name) => [name, [options[name] ?? []].flat().map(String)]),
  );
}

// Settings are values, {option: [string, …]}, and these are the pure functions on them.

import { fieldOf, LISTED_NAMES } from "./fields.js";
import { takes } from "./schema.js";

export const RULES = ["variance_threshold", "selection"];

const LAYOUT = ["skip_rows", "skip_footer", "header", "header_rows", "transpose"];
const PIVOT = ["pivot_index", "pivot_columns", "pivot_values", "pivot_fill"];
// What an option puts an end to when it is set. A count only overrides the rules, so that one is back if it is cleared.
const ENDS = {
  variance_threshold: ["n_components", "selection"],
  selection: ["n_components", "variance_threshold"],
  header: ["header_rows"],
  header_rows: ["header"],
  sheet: [...LAYOUT, ...PIVOT], // those of one sheet would misread another
};
const GAP_OPTIONS = ["missing", "na_values"]; // with a stored model, these are for the table that it scores
const SET_ELSEWHERE = ["format", "table_name", "color_by", "x_component", "y_component"];

/** The values that were given. A field that is being typed in may hold blank lines. */
export function given(settings, name) {
  if (RULES.includes(name) && given(settings, "n_components").length) return [];
  return (settings[name] ?? []).filter((value) => value.trim() || value === " ");
}

/** The values that hold, given or not. */
export function inForce(settings, name) {
  const values = given(settings, name);
  if (values.length) return values;
  const { fallback } = fieldOf(name);
  return [typeof fallback === "function" ? fallback((other) => given(settings, other)[0]) : fallback].filter(Boolean);
}

export const differences = (one, other) =>
  Object.keys({ ...one, ...other }).filter(
    (name) => JSON.stringify(inForce(one, name)) !== JSON.stringify(inForce(other, name)),
  );

export function withValues(settings, name, values) {
  const ended = ENDS[name] ?? [];
  return {
    ...Object.fromEntries(Object.entries(settings).filter(([other]) => !ended.includes(other))),
    [name]: values,
  };
}

/** A list gains the values, and any other option is set to the last. */
export function withValue(settings, name, ...values) {
  const held = given(settings, name);
  if (values.every((value) => held.includes(value))) return settings;
  return withValues(settings, name, fieldOf(name).isList ? [...new Set([...held, ...values])] : values.slice(-1));
}

export function withoutRole(settings, columns, roles = Object.keys(settings).filter((name) => fieldOf(name).role)) {
  const gone = new Set(columns);
  return {
    ...settings,
    ...Object.fromEntries(roles.map((role) => [role, given(settings, role).filter((name) => !gone.has(name))])),
  };
}

/** What a remedy sets, as {name, value} pairs. */
export const changesOf = ({ query }) => [...new URLSearchParams(query)].map(([name, value]) => ({ name, value }));

/** A column that gets a role loses the one that it had, except that a target can be a category too. */
export function withChanges(settings, changes) {
  const byName = [...Map.groupBy(changes, ({ name }) => name)].map(([name, some]) => [
    name,
    some.map(({ value }) => value),
  ]);
  let changed = settings;
  for (const [name, columns] of byName.filter(([one]) => fieldOf(one).role)) {
    const isRival = (other) => other !== name && fieldOf(other).role && fieldOf(other).goesWith !== name;
    changed = withoutRole(changed, columns, Object.keys(changed).filter(isRival));
  }
  const sheetFirst = byName.sort(([one], [other]) => (other === "sheet") - (one === "sheet"));
  return sheetFirst.reduce((all, [name, values]) => withValue(all, name, ...values), changed);
}

/** Whether a remedy sets only the options named, and would change the settings. */
export function canTake(remedy, names, settings) {
  const changes = changesOf(remedy);
  const isNew = ({ name, value }) =>
    (given(settings, name)[0] ?? "") !== value && !given(settings, name).includes(value);
  return changes.every(({ name }) => names.includes(name)) && changes.some(isNew);
}

/** The options that can be changed in a stored model, without its rows. */
export const derivable = (model) =>
  model.growable === false
    ? []
    : [...takes.derive.keys()].filter((name) => !fieldOf(name).needsRows && !GAP_OPTIONS.includes(name));

/** The options that go with the table when a model is applied to it. A fit has put the labels into its model. */
export const tableOptions = ({ stored }) =>
  [...takes.reportRows.keys()].filter((name) => !SET_ELSEWHERE.includes(name) && (stored || name !== "label_columns"));

export const downloadOptions = () =>
  ordered([...takes.transform.keys()].filter((name) => fieldOf(name).group === "download"));

/** The options that would have an effect on this draft. */
export function offered({ table, stored }) {
  const ofModel = stored ? (table ? [] : derivable(stored)) : takes.fit.keys();
  const ofPictures = table ? tableOptions({ stored }) : takes.report.keys();
  return ordered([...ofModel, ...ofPictures]).filter((name) => fieldOf(name).group !== "download");
}

const ordered = (names) => [...new Set([...LISTED_NAMES.filter((name) => names.includes(name)), ...names])];

/** Those of a model's own options that are named. Its `n_components` is one of them only if no rule chose it. */
export function settingsOf(model, names = derivable(model).filter((name) => !fieldOf(name).role)) {
  const options = { ...model, n_components: model.variance_threshold || model.selection ? null : model.n_components };
  return Object.fromEntries(
    names.filter((name) => name in options).map((name) => [name, [options[name] ?? []].flat().map(String)]),
  );
}

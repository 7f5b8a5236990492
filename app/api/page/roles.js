// What is made of each column. A role is named by the options that hold the column.

import { given, withoutRole, withValue } from "./settings.js";

export const ANALYSE = "feature_columns";
export const LEAVE_OUT = "ignore_columns";

/** A column that is in two options has the later of their roles. */
export const ROLES = new Map([
  [ANALYSE, "Analyse"],
  ["label_columns", "Label"],
  ["categorical_columns", "Category"],
  ["target_column", "Target"],
  ["target_column categorical_columns", "Target classes"],
  ["weight_column", "Weight"],
  ["vector_column", "Vector"],
  [LEAVE_OUT, "Leave out"],
]);

const FROM_PREVIEW = { feature: ANALYSE, label: "label_columns", ignored: LEAVE_OUT };

/** The roles that the settings give, by column. */
export function chosenRoles(settings) {
  const chosen = new Map();
  for (const role of ROLES.keys()) {
    const [first, ...others] = role.split(" ").map((name) => given(settings, name));
    for (const column of first) if (others.every((columns) => columns.includes(column))) chosen.set(column, role);
  }
  return chosen;
}

/** The role that each column has if it is given none. */
export const automaticRoles = ({ columns }) => new Map(columns.map(({ name, role }) => [name, FROM_PREVIEW[role]]));

/** A model's own columns, in place of a category's indicators and a vector's elements, with their roles. */
export function rolesInModel({ columns, categorical_columns, vector_column }) {
  const source = (name) =>
    vector_column && name.startsWith(`${vector_column}[`)
      ? vector_column
      : categorical_columns?.find((one) => name.startsWith(`${one}=`));
  return new Map(columns.map((name) => [source(name) ?? name, ANALYSE]));
}

/** The role of every column under these settings. Once any are listed to be analysed, no others are. */
export function rolesOf(settings, automatic) {
  const chosen = chosenRoles(settings);
  const unlisted = given(settings, ANALYSE).length ? LEAVE_OUT : ANALYSE;
  return new Map(
    [...automatic].map(([name, role]) => [name, chosen.get(name) ?? (role === ANALYSE ? unlisted : role)]),
  );
}

/** The settings that give these columns a role, and change that of no other. */
export function withRole(settings, automatic, columns, role) {
  const roles = rolesOf(settings, automatic);
  let changed = withoutRole(settings, columns);
  if (role === ANALYSE) {
    const needsListing = given(settings, ANALYSE).length || columns.some((name) => automatic.get(name) !== ANALYSE);
    const analysed = [...roles.keys()].filter((name) => roles.get(name) === ANALYSE || columns.includes(name));
    return needsListing ? { ...changed, [ANALYSE]: analysed } : changed;
  }
  if (role.startsWith("target")) changed = withoutRole(changed, given(changed, "target_column"));
  const others = columns.filter((name) => automatic.get(name) !== role);
  return role.split(" ").reduce((all, option) => withValue(all, option, ...others), changed);
}

// The settings of the draft: a few in view, and the rest in folded groups.

import { apply, changeSettings } from "../analysis.js";
import { h, hint, instead } from "../dom.js";
import { fieldOf, GROUPS } from "../fields.js";
import { hasSchema } from "../schema.js";
import { differences, given, inForce, offered, withoutRole, withValue, withValues } from "../settings.js";
import { update } from "../state.js";
import { includes, number } from "../text.js";
import { field, group, labelled, select } from "./controls.js";

const MOST_COLUMNS = 100;
const RULES = ["variance_threshold", "selection"];

export function settingsForm(state) {
  const { draft, shown } = state;
  if (!draft || !hasSchema() || (!shown && !state.refusals.analysis)) return null;
  const fields = offered(draft).map(fieldOf);
  const changed = shown ? differences(draft.settings, shown.settings) : [];
  const unusual = differences(draft.settings, {}).filter((name) => name !== "description");
  const isRuleChanged = RULES.some((rule) => changed.includes(rule));
  const control = ({ name }) => {
    if (RULES.includes(name)) return name === RULES[0] && ruleField(draft.settings, isRuleChanged);
    const choices = name === "color_by" ? colourChoices(state) : undefined;
    return field(name, draft.settings, changeSettings, { isChanged: changed.includes(name), choices });
  };
  const section = (name) => {
    const members = fields.filter(({ group }) => group === name);
    if (name === "main" || !members.length) return members.map(control);
    const count = members.filter(({ name }) => unusual.includes(name)).length;
    const title = [name, count > 0 && h("span", { class: "badge" }, `${count} set`)];
    return group(state, name, title, () => (members[0].role ? columnRoles(state, members) : members.map(control)));
  };
  return h("form", { id: "settings", class: "card", "aria-labelledby": "settings-title", onsubmit: instead(apply) },
    h("h2", { id: "settings-title" }, "Settings"),
    draft.stored?.growable === false &&
      hint("This model was imported, or holds only its first components. To change it, fit the table again."),
    Object.keys(GROUPS).map(section),
    h("button", { class: "primary" }, "Apply settings"),
  );
}

/** One list for the two options that choose the number of components. */
function ruleField(settings, isChanged) {
  const choicesOf = (name) => [...fieldOf(name).choices].map(([value, words]) => [`${name}=${value}`, words]);
  const choices = new Map(RULES.flatMap(choicesOf));
  const automatic = { ...settings, n_components: [] };
  const [chosen] = RULES.flatMap((name) => inForce(automatic, name).map((value) => `${name}=${value}`));
  if (!choices.has(chosen)) choices.set(chosen, `A share of ${chosen.split("=")[1]} of the variance`);
  const choose = (choice) => changeSettings(withValues(settings, choice.split("=")[0], [choice.split("=")[1]]));
  const disabled = given(settings, "n_components").length > 0;
  const control = select(choices, chosen, choose, { id: `field-${RULES[0]}`, disabled });
  return labelled(fieldOf(RULES[0]), control, isChanged && !disabled);
}

function colourChoices({ draft, shown }) {
  const chosen = ["label_columns", "categorical_columns"].flatMap((name) => given(draft.settings, name));
  const names = [...(shown?.model.label_columns ?? []), ...(shown?.model.categorical_columns ?? []), ...chosen];
  return new Map([["", "Automatic"], ...names.map((name) => [name, name])]);
}

/** Each of the table's columns, with what is to be made of it. */
function columnRoles({ draft: { settings }, shown, columns, columnSearch }, roles) {
  const roleOf = (from) => new Map(roles.flatMap(({ name }) => given(from, name).map((column) => [column, name])));
  const [chosen, applied] = [roleOf(settings), roleOf(shown?.settings ?? settings)];
  const found = [...new Set([...columns, ...chosen.keys()])].filter((name) => includes(name, columnSearch));
  // The columns of a file that cannot be read are not known, so a name can be typed too.
  const names = found.length ? found.slice(0, MOST_COLUMNS) : [columnSearch.trim()].filter(Boolean);
  const labels = new Set(shown?.model.label_columns);
  const isFlipped = given(settings, "transpose")[0] === "true";

  function row(column, index) {
    // Columns are left out before a table is flipped, so those go by the names in the file.
    const possible = roles.filter(({ name }) => name !== "ignore_columns" || !isFlipped || !columns.includes(column));
    const automatic = labels.has(column) && !applied.has(column) ? "Auto: label" : "Auto";
    const choices = new Map([["", automatic], ...possible.map(({ name, label }) => [name, label])]);
    const choose = (name) => changeSettings(name ? withValue(settings, name, column) : withoutRole(settings, column));
    return h("div", { key: column, class: chosen.get(column) !== applied.get(column) && "changed" },
      h("label", { for: `column-${index}` }, column),
      select(choices, chosen.get(column) ?? "", choose, { id: `column-${index}` }),
    );
  }

  return [
    h("input", {
      id: "column-search",
      type: "search",
      "aria-label": "Find a column",
      placeholder: "Find a column",
      value: columnSearch,
      oninput: ({ target }) => update({ columnSearch: target.value }),
    }),
    h("div", { id: "columns" },
      names.map(row),
      found.length > names.length && hint(`Search to find the other ${number(found.length - names.length)}.`),
    ),
    hint(
      "Numbers are analysed unless you say otherwise. A label is only carried to the scores. Once any column is ",
      "“Analyse only”, no other numbers are analysed.",
    ),
  ];
}

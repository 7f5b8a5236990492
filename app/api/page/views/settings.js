// The settings of the draft: a few in view, and the rest in folded groups.

import { apply, changeSettings, replaceFiles } from "../analysis.js";
import { button, chooseFile, h, hint, instead } from "../dom.js";
import { fieldOf, GROUPS, wordsFor } from "../fields.js";
import { ROLES, rolesInModel, rolesOf, withRole } from "../roles.js";
import { hasSchema } from "../schema.js";
import { differences, given, inForce, offered, RULES, withValues } from "../settings.js";
import { includes, number } from "../text.js";
import { field, group, labelled, select } from "./controls.js";
import { columnFinder } from "./preview.js";
import { stepsField } from "./steps.js";

const MOST_COLUMNS = 100;

export function settingsForm(state) {
  const { draft, shown } = state;
  if (!draft || !hasSchema() || (!shown && !state.refusals.analysis)) return null;
  const fields = offered(draft).map(fieldOf);
  const changed = shown && shown.table === draft.table ? differences(draft.settings, shown.settings) : [];
  const unusual = differences(draft.settings, {}).filter((name) => name !== "description");
  const isRuleChanged = RULES.some((rule) => changed.includes(rule));
  const control = ({ name }) => {
    const isChanged = changed.includes(name);
    if (RULES.includes(name)) return name === RULES[0] && ruleField(draft, isRuleChanged);
    if (name === "preprocess") return stepsField(draft.settings, changeSettings, isChanged);
    return field(name, draft.settings, changeSettings, { isChanged, choices: choicesFor(state, name) });
  };
  const section = (name) => {
    const members = fields.filter(({ group }) => group === name);
    if (name === "main" || !members.length) return members.map(control);
    if (members[0].role && draft.table) return null; // a table's roles are set above its columns
    const count = members.filter(({ name }) => unusual.includes(name)).length;
    const title = [name, count > 0 && h("span", { class: "badge" }, `${count} set`)];
    const more = name === "Reading the file" && samplesField(draft);
    return group(state, name, title, () => (members[0].role ? columnRoles(state) : [members.map(control), more]));
  };
  return h("form", { id: "settings", class: "card", "aria-labelledby": "settings-title", onsubmit: instead(apply) },
    h("h2", { id: "settings-title" }, "Settings"),
    draft.stored && hint(storedNote(draft)),
    Object.keys(GROUPS).map(section),
    h("button", { class: "primary" }, "Apply settings"),
  );
}

function storedNote({ table, stored }) {
  if (table) return "These are for the table. The model stays as it is.";
  if (stored.growable) return "A change is stored as another model, and this one stays.";
  return "This model was imported, or holds only its first components. To change it, fit the table again.";
}

/** Choices that depend on the table: its columns, or what the service has chosen for it. */
function choicesFor({ draft, shown, preview }, name) {
  const described = fieldOf(name);
  if (described.namesColumn && preview?.unpivoted.length) {
    return new Map([["", "None"], ...preview.unpivoted.map((column) => [column, column])]);
  }
  if (!described.isAutomatic) return undefined;
  const choices = new Map(described.choices);
  if (draft.stored) choices.delete("");
  else if (shown && !given(shown.settings, name).length) {
    choices.set("", `Automatic: ${wordsFor(described, String(shown.model[name])).replace(/:.*/, "").toLowerCase()}`);
  }
  return choices;
}

/** One list for the two options that choose the number of components. */
function ruleField({ settings }, isChanged) {
  const automatic = { ...settings, n_components: [] };
  const isOffered = ([value]) => value !== "cross_validation" || given(settings, "target_column").length;
  const choicesOf = (name) =>
    [...fieldOf(name).choices].filter(isOffered).map(([value, words]) => [`${name}=${value}`, words]);
  const choices = new Map(RULES.flatMap(choicesOf));
  const [chosen] = RULES.flatMap((name) => inForce(automatic, name).map((value) => `${name}=${value}`));
  const [rule, value] = chosen.split("=");
  choices.set(chosen, fieldOf(rule).choices.get(value) ?? `A share of ${value} of the variance`);
  const choose = (choice) => changeSettings(withValues(settings, choice.split("=")[0], [choice.split("=")[1]]));
  const disabled = given(settings, "n_components").length > 0;
  const control = select(choices, chosen, choose, { id: `field-${RULES[0]}`, disabled });
  return labelled(fieldOf(RULES[0]), control, isChanged && !disabled);
}

function samplesField({ samples }) {
  const choose = () => chooseFile((file) => replaceFiles({ samples: file }));
  const control = samples
    ? button(`Remove ${samples.name}`, () => replaceFiles({ samples: undefined }))
    : button("Choose a sample sheet", choose);
  return h("div", { class: "field" }, control, hint("Labels for the rows, which its first column names."));
}

/** A stored model can lose columns without its table. */
function columnRoles({ draft: { settings, stored }, shown, columnSearch }) {
  const automatic = rolesInModel(stored);
  const [roles, applied] = [settings, shown?.settings ?? settings].map((some) => rolesOf(some, automatic));
  const possible = offered({ stored });
  const choices = new Map([...ROLES].filter(([role]) => possible.includes(role)));
  const give = (column, role) => changeSettings(withRole(settings, automatic, [column], role));
  const found = [...roles.keys()].filter((name) => includes(name, columnSearch));
  const row = (column, index) =>
    h("div", { key: column, class: roles.get(column) !== applied.get(column) && "changed" },
      h("label", { for: `column-${index}` }, column),
      select(choices, roles.get(column), (role) => give(column, role), { id: `column-${index}` }),
    );
  return [
    columnFinder(columnSearch),
    h("div", { id: "columns" },
      found.slice(0, MOST_COLUMNS).map(row),
      found.length > MOST_COLUMNS && hint(`Search to find the other ${number(found.length - MOST_COLUMNS)}.`),
    ),
  ];
}

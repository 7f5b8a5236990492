// A control for any option, chosen by its schema.

import { h, hint, instead } from "../dom.js";
import { fieldOf } from "../fields.js";
import { inForce, withValues } from "../settings.js";
import { update } from "../state.js";

/** `choices` is a Map from values to words. A value that is set is always among them. */
export function select(choices, value, choose, attributes) {
  const all = choices.has(value) ? [...choices] : [...choices, [value, value]];
  return h("select", { value, onchange: ({ target }) => choose(target.value), ...attributes },
    all.map(([choice, words]) => h("option", { key: choice, value: choice }, words)),
  );
}

export function labelled({ name, label, hint: note }, control, isChanged) {
  return h("div", { key: name, class: isChanged ? "field changed" : "field" },
    h("label", { for: `field-${name}`, title: `In the API: ${name}` }, label),
    control,
    note && hint(note),
  );
}

/** `change` is handed the new settings. */
export function field(name, settings, change, { isChanged, choices } = {}) {
  const described = fieldOf(name);
  const { schema, isList, examples, placeholder } = described;
  const id = `field-${name}`;
  const set = (values) => change(withValues(settings, name, values));
  const value = (settings[name] ?? []).join("\n");
  const typed = { id, value, placeholder, autocapitalize: "off", spellcheck: "false" };
  let control;
  if ((choices ??= described.choices)) {
    // The fallback is left unset, since it may depend on another option.
    const [fallback] = inForce({ ...settings, [name]: [] }, name);
    const choose = (choice) => set(choice === fallback ? [] : [choice]);
    control = select(choices, inForce(settings, name)[0] ?? "", choose, { id });
  } else if (isList) {
    control = h("textarea", { ...typed, rows: 2, oninput: ({ target }) => set(target.value.split("\n")) });
  } else {
    const isNumber = ["integer", "number"].includes(schema.type);
    const numeric = isNumber && { type: "number", min: schema.minimum, step: schema.type === "number" ? "any" : 1 };
    const list = examples && `${id}-examples`;
    const option = ([example, words]) => h("option", { value: example }, words);
    control = [
      h("input", { ...typed, ...numeric, list, oninput: ({ target }) => set([target.value]) }),
      list && h("datalist", { id: list }, Object.entries(examples).map(option)),
    ];
  }
  return labelled(described, control, isChanged);
}

/** A folded group. `contents` is called only while it is open. */
export function group({ openGroups }, name, title, contents) {
  const open = openGroups.includes(name);
  const toggled = open ? openGroups.filter((other) => other !== name) : [...openGroups, name];
  return h("details", { key: name, open },
    h("summary", { onclick: instead(() => update({ openGroups: toggled })) }, title),
    open && h("div", { class: "fields" }, contents()),
  );
}

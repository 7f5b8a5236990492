// A control for any option, chosen by its schema.

import { h } from "../dom.js";
import { fieldOf } from "../fields.js";
import { inForce, withValues } from "../settings.js";
import { state, update } from "../state.js";

/** `choices` is a Map from values to words. A value that is set is always among them. */
export function select(choices, value, choose, attributes) {
  const all = choices.has(value) ? [...choices] : [...choices, [value, value]];
  return h("select", { value, onchange: ({ target }) => choose(target.value), ...attributes },
    all.map(([choice, words]) => h("option", { key: choice, value: choice }, words)),
  );
}

export function labelled({ name, label, hint }, control, isChanged) {
  return h("div", { key: name, class: isChanged ? "field changed" : "field" },
    h("label", { for: `field-${name}`, title: `In the API: ${name}` }, label),
    control,
    hint && h("p", { class: "hint" }, hint),
  );
}

/** `change` is handed the new settings. */
export function field(name, settings, change, { isChanged, choices } = {}) {
  const described = fieldOf(name);
  const { schema, isList, examples, placeholder } = described;
  const id = `field-${name}`;
  const set = (values) => change(withValues(settings, name, values));
  const typed = { id, placeholder, autocapitalize: "off", spellcheck: "false", value: (settings[name] ?? []).join("\n") };
  let control;
  if ((choices ??= described.choices)) {
    // The fallback is left unset, since it may depend on another option.
    const [fallback] = inForce({ ...settings, [name]: [] }, name);
    control = select(choices, inForce(settings, name)[0] ?? "", (value) => set(value === fallback ? [] : [value]), { id });
  } else if (isList) {
    control = h("textarea", { ...typed, rows: 2, oninput: ({ target }) => set(target.value.split("\n")) });
  } else {
    const isNumber = ["integer", "number"].includes(schema.type);
    const numeric = isNumber && { type: "number", min: schema.minimum, step: schema.type === "number" ? "any" : 1 };
    control = [
      h("input", { ...typed, ...numeric, list: examples && `${id}-examples`, oninput: ({ target }) => set([target.value]) }),
      examples && h("datalist", { id: `${id}-examples` }, Object.entries(examples).map(([value, words]) => h("option", { value }, words))),
    ];
  }
  return labelled(described, control, isChanged);
}

/** A folded group. `contents` is called only while it is open. */
export function group({ openGroups }, name, title, contents) {
  const open = openGroups.includes(name);
  const onclick = (event) => {
    event.preventDefault();
    update({ openGroups: open ? state.openGroups.filter((other) => other !== name) : [...state.openGroups, name] });
  };
  return h("details", { key: name, open }, h("summary", { onclick }, title), open && h("div", { class: "fields" }, contents()));
}

// The settings form, as the API's options.

import { byId } from "./dom.js";
import { chosenLabels, clearLabels } from "./labels.js";

const form = byId("settings");
const fields = form.elements;

export function fitOptions() {
  const count = fields.n_components.value ? given(fields.n_components) : [byId("rule").value.split("=")];
  const labels = chosenLabels();
  return [
    ...count,
    ...given(fields.scaling),
    ...labels.map((name) => ["label_columns", name]),
    ...given(fields.feature_columns).filter(([, name]) => !labels.includes(name)),
  ];
}

export const readingOptions = () => [...byId("reading").querySelectorAll("[name]")].flatMap(given);

export const colourOptions = () => given(fields.color_by);

export function resetSettings(values = {}) {
  form.reset();
  clearLabels();
  setSettings(values);
}

/** A list gains the value; any other field is set to it. */
export function setSettings(values) {
  for (const [name, value] of Object.entries(values)) {
    const field = fields[name];
    field.value = isList(field) ? `${field.value}\n${value}`.trim() : value;
  }
  followCount();
}

/** Without a table there is nothing to read, and no rows to colour. */
export function offerTableSettings(offered) {
  byId("reading").hidden = fields.color_by.parentElement.hidden = !offered;
}

/** Open and mark the fields that a problem names, outside the quotes that hold the user's own words. */
export function suggestSettings(detail) {
  const words = new Set(detail.replace(/(?<!\w)'.*?'/g, "").match(/\w+/g));
  for (const field of fields) {
    const named = words.has(field.name);
    field.classList.toggle("suggested", named && field.type !== "fieldset");
    if (named) field.closest("details")?.setAttribute("open", "");
  }
}

const isList = (field) => field.type === "textarea";

function given(field) {
  const values = isList(field) ? field.value.split("\n").map((line) => line.trim()) : [field.value];
  return values.filter(Boolean).map((value) => [field.name, value]);
}

function followCount() {
  byId("rule").disabled = Boolean(fields.n_components.value);
}

fields.n_components.oninput = followCount;

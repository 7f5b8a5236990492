// The preprocessing steps, as a list to edit. The option is one string: "snv,savgol:11:2:1".

import { button, h } from "../dom.js";
import { fieldOf } from "../fields.js";
import { given, withValues } from "../settings.js";
import { labelled, select } from "./controls.js";

const STEPS = {
  cpm: { words: "Same total for each row (CPM)" },
  log1p: { words: "Logarithm: log(1 + x)" },
  snv: { words: "Standardise each row (SNV)" },
  savgol: { words: "Smooth or differentiate (Savitzky–Golay)", parameters: { Window: 11, Order: 2, Derivative: 1 } },
};

export function stepsField(settings, change, isChanged) {
  const steps = given(settings, "preprocess").flatMap((text) => text.split(",")).filter((step) => step !== "none");
  const set = (changed) => change(withValues(settings, "preprocess", [changed.join(",")]));
  const add = (name) => set([...steps, [name, ...Object.values(STEPS[name].parameters ?? {})].join(":")]);
  const choices = new Map([["", "Add a step…"], ...Object.entries(STEPS).map(([name, { words }]) => [name, words])]);

  function item(step, place) {
    const [name, ...values] = step.split(":");
    const { words, parameters = {} } = STEPS[name] ?? { words: step };
    const parameter = (label, index) => {
      const oninput = ({ target }) => set(steps.with(place, [name, ...values.with(index, target.value)].join(":")));
      const input = h("input", { type: "number", min: 0, required: true, value: values[index], oninput });
      return h("label", {}, label, input);
    };
    return h("li", { key: name },
      h("span", {}, words),
      button("×", () => set(steps.toSpliced(place, 1)), { class: "chip", "aria-label": `Remove the step ${words}` }),
      values.length > 0 && h("div", {}, Object.keys(parameters).map(parameter)),
    );
  }

  const controls = [h("ol", { id: "steps" }, steps.map(item)), select(choices, "", add, { id: "field-preprocess" })];
  return labelled(fieldOf("preprocess"), controls, isChanged);
}

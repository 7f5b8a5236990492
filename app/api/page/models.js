import { byId, counted, element, percent, when } from "./dom.js";
import { Listing } from "./listing.js";

export const models = new Listing(byId("models"), "v1/models", (items, list) =>
  list.replaceChildren(...items.map(row)),
);

export const modelLink = (id, text) => element("a", { href: `#model=${id}`, className: "name" }, text);

function row(model) {
  const name = model.description || model.id;
  const facts = [
    `${counted(model.n_samples, "row")} × ${counted(model.n_features, "column")}`,
    `${counted(model.n_components, "component")}, ${percent(model.retained_variance_ratio)}`,
    `scaling: ${model.scaling}`,
    when(model.created_at),
  ];
  return element(
    "li",
    {},
    element("div", {}, modelLink(model.id, name), element("p", { className: "hint" }, facts.join(" · "))),
    element("button", { ariaLabel: `Delete ${name}`, onclick: () => remove(model.id, name) }, "Delete"),
  );
}

function remove(id, name) {
  if (!confirm(`Delete “${name}” (${id})? This cannot be undone.`)) return;
  const words = { done: `Deleted ${name}.`, refused: "The model was not deleted" };
  models.act({ method: "DELETE", path: `v1/models/${id}` }, words);
}

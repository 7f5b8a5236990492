// The stored models and the jobs.

import { checkShown } from "../analysis.js";
import * as catalog from "../catalog.js";
import { button, byId, h, hint, instead } from "../dom.js";
import { amend, update } from "../state.js";
import { counted, percent, when } from "../text.js";
import { problemText, refusalCard } from "./messages.js";

export const showsModels = ({ models, search }) =>
  Boolean(models.items.length || models.problem || search || models.search);

export function modelList(state) {
  const { models, search } = state;
  if (!showsModels(state)) return null;
  const oninput = ({ target }) => catalog.searchModels(target.value);
  const words = { "aria-label": "Search the models", placeholder: "Name, id, tag or alias" };
  return list(state, "models", "Stored models", {
    tools: h("input", { id: "search", type: "search", value: search, oninput, ...words }),
    row: modelRow,
    note: models.search !== search ? "Searching…" : !models.items.length && "No model matches.",
  });
}

export const jobList = (state) => state.jobs.items.length > 0 && list(state, "jobs", "Jobs", { row: jobRow });

function list(state, name, title, { tools, row, note }) {
  const { items, more, problem } = state[name];
  return h("section", { id: name, class: "card list", "aria-labelledby": `${name}-title` },
    h("div", { class: "heading" }, h("h2", { id: `${name}-title`, tabindex: -1 }, title), tools),
    problem
      ? h("div", { class: "problem", role: "alert" }, h("strong", {}, "The list could not be read"), problemText(problem))
      : note && hint(note),
    h("ul", {}, items.map((item) => h("li", { key: item.id }, row(state, item), refusalCard(state, "catalog", item.id)))),
    more && button(`Show more ${name}`, () => catalog.showMore(name)),
  );
}

function modelRow(state, model) {
  const name = catalog.nameOf(model);
  const isShown = state.shown?.model.id === model.id;
  const facts = [
    `${counted(model.n_samples, "row")} × ${counted(model.n_features, "column")}`,
    `${counted(model.n_components, "component")}, ${percent(model.retained_variance_ratio)}`,
    `scaling: ${model.scaling}`,
    when(model.created_at),
  ];
  async function remove() {
    await catalog.deleteModel(model, model.id);
    await checkShown();
    if (document.activeElement === document.body) byId("models-title")?.focus(); // the button is gone
  }
  return [
    h("div", { class: "about" },
      h("a", { class: "name", href: `#model=${model.id}`, "aria-current": isShown && "true" }, name),
      isShown && h("span", { class: "badge" }, "on show"),
      hint(facts.join(" · ")),
      identity(state, model, model.id),
    ),
    button("Delete", remove, { "aria-label": `Delete ${name}` }),
  ];
}

/** What tells a model from others of its name. `place` is where a refusal is to be shown. */
export function identity({ naming, sources }, model, place) {
  const source = sources.get(model.id);
  const showTagged = (tag) => {
    catalog.searchModels(`tag:${tag}`);
    byId("search").focus();
  };
  const startNaming = () => {
    update({ naming: { place, name: "" } });
    byId("alias").focus();
  };
  const tagChip = (tag) => button(tag, () => showTagged(tag), { class: "chip", "aria-label": `Models tagged ${tag}` });
  const remove = (name) => catalog.removeAlias(name, model, place).then(checkShown);
  const submit = () => catalog.setAlias(naming.name.trim(), model, place).then(checkShown);
  const aliasChip = (name) =>
    h("span", { key: name, class: "chip alias" },
      name,
      button("×", () => remove(name), { "aria-label": `Remove the alias ${name}` }),
    );
  return h("div", { class: "identity" },
    h("code", {}, model.id),
    source && h("span", { class: "hint" }, model.description ? `from a job on ${source}` : "from a job"),
    model.expires_at && h("span", { class: "hint" }, `expires ${when(model.expires_at)}`),
    (model.tags ?? []).map(tagChip),
    catalog.aliasesOf(model.id).map(aliasChip),
    naming?.place === place
      ? h("form", { class: "buttons", onsubmit: instead(submit) },
          h("input", {
            id: "alias",
            "aria-label": "Alias",
            placeholder: "such as production",
            required: true,
            autocapitalize: "off",
            value: naming.name,
            oninput: ({ target }) => amend("naming", { name: target.value }),
          }),
          h("button", {}, "Set alias"),
          button("Cancel", () => update({ naming: null })),
        )
      : button("Add an alias", startNaming, { class: "link" }),
  );
}

function jobRow({ deleted }, job) {
  const { kind, source, destination, status, progress, model_id, error, warnings, created_at } = job;
  const isActive = catalog.isActive(job);
  const facts = [kind, status, isActive && percent(progress), destination && `to ${destination}`, when(created_at)];
  return [
    h("div", { class: "about" },
      h("span", { class: "name" }, source),
      hint(facts.filter(Boolean).join(" · ")),
      // Jobs are started through the API, so its wording is the one that helps.
      error && h("p", { class: "failure" }, error.detail),
      kind !== "fit" && warnings.map(({ message }) => hint(message)), // a fit's are on its model
    ),
    isActive && h("progress", { value: progress, "aria-label": `Progress of ${source}` }),
    model_id && !deleted.has(model_id) && h("a", { href: `#model=${model_id}` }, "Open model"),
    deleted.has(model_id) && hint("Its model has been deleted"),
    isActive && button("Cancel", () => catalog.cancelJob(job), { "aria-label": `Cancel ${source}` }),
  ];
}

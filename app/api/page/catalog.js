// The stored models, their aliases and the jobs: reading the lists, and acting on their items.

import { itemsOf, modelPath, Problem } from "./api.js";
import { amend, state, update } from "./state.js";
import { attempt } from "./tasks.js";
import { includes } from "./text.js";

const LONGEST_PAGE = 1000;
const loading = {}; // an AbortController for each list

export const aliasesOf = (id) => state.aliases.filter(({ model_id }) => model_id === id).map(({ name }) => name);

export const nameOf = ({ id, description }) => description || state.sources.get(id) || id;

export const isActive = (job) => job.status === "queued" || job.status === "running";

export const refreshModels = () =>
  load("models", async (signal, wanted) => {
    const { search } = state;
    const aliases = await first(Infinity, itemsOf("v1/aliases", { signal }));
    signal.throwIfAborted();
    update({ aliases });
    // The service filters by tag. Any other search reads through the list.
    const tag = search.match(/^tag:(.+)/s)?.[1];
    const words = tag ? [] : search.split(/\s+/).filter(Boolean);
    const limit = words.length ? LONGEST_PAGE : Math.min(wanted, LONGEST_PAGE);
    const models = itemsOf("v1/models", { limit, options: tag ? [["tag", tag]] : [], signal });
    return {
      search,
      items: await first(wanted, models, (model) => words.every((word) => includes(searchText(model), word))),
    };
  });

const searchText = ({ id, description, tags }) =>
  [id, description, state.sources.get(id), tags, aliasesOf(id)].flat().join(" ");

/** Reading `depth` jobs, more than are shown, finds the sources of older models. */
export const refreshJobs = (depth = 0) =>
  load("jobs", async (signal, wanted) => {
    const count = Math.max(wanted, depth);
    const items = await first(count, itemsOf("v1/jobs", { limit: Math.min(count, LONGEST_PAGE), signal }));
    const fitted = items.filter(({ kind, model_id }) => kind === "fit" && model_id && !state.sources.has(model_id));
    if (fitted.length) {
      update({ sources: new Map([...state.sources, ...fitted.map(({ model_id, source }) => [model_id, source])]) });
      refreshModels();
    }
    return { items };
  });

export const refreshAll = () => Promise.all([refreshJobs(LONGEST_PAGE), refreshModels()]);

export function searchModels(search) {
  update({ search, refusals: { ...state.refusals, catalog: null } });
  refreshModels();
}

export function showMore(list) {
  amend(list, { count: state[list].count * 2 });
  (list === "jobs" ? refreshJobs : refreshModels)();
}

async function load(list, fetchItems) {
  loading[list]?.abort();
  const { signal } = (loading[list] = new AbortController());
  const { count } = state[list];
  try {
    const { items, ...rest } = await fetchItems(signal, count + 1);
    signal.throwIfAborted();
    amend(list, { ...rest, items: items.slice(0, count), more: items.length > count, problem: null });
  } catch (problem) {
    if (signal.aborted) return;
    if (!(problem instanceof Problem)) throw problem;
    // For want of a key, the header says enough.
    amend(list, problem.status === 401 ? { items: [], more: false, problem: null } : { problem });
  }
}

async function first(count, items, test = () => true) {
  const found = [];
  for await (const item of items) if (test(item) && found.push(item) === count) break;
  return found;
}

async function act(about, request, { doing, done, title }) {
  const problem = await attempt("catalog", { title, about }, async (step) => {
    await step(doing, request);
    update({ status: done, naming: null });
  });
  await Promise.all([refreshModels(), refreshJobs()]);
  return problem;
}

export async function deleteModel(model, place) {
  const name = nameOf(model);
  if (!confirm(`Delete “${name}” (${model.id})? This cannot be undone.`)) return;
  const words = { doing: `Deleting ${name}`, done: `Deleted ${name}.`, title: "The model was not deleted" };
  await act(place, { method: "DELETE", path: modelPath(model.id) }, words);
}

export const cancelJob = ({ id, source }) =>
  act(
    id,
    { method: "POST", path: `v1/jobs/${id}/cancel` },
    {
      doing: `Cancelling the job on ${source}`,
      done: `Asked the job on ${source} to stop.`,
      title: "The job was not cancelled",
    },
  );

const aliasPath = (name) => `v1/aliases/${encodeURIComponent(name)}`;

/** The change holds only if the alias still names what the page showed, so no one else's move is overwritten. */
export async function setAlias(name, model, place) {
  const holder = state.aliases.find((alias) => alias.name === name)?.model_id;
  if (holder && holder !== model.id && !confirm(`“${name}” now names ${holder}. Move it to ${model.id}?`)) return;
  const headers = holder ? { "If-Match": `"${holder}"` } : { "If-None-Match": "*" };
  const words = {
    doing: `Setting ${name}`,
    done: `${name} now names ${nameOf(model)}.`,
    title: "The alias was not set",
  };
  await act(place, { method: "PUT", path: aliasPath(name), options: [["model_id", model.id]], headers }, words);
}

export async function removeAlias(name, model, place) {
  if (!confirm(`Remove the alias “${name}”? Requests that use it will fail. The model stays.`)) return;
  const words = { doing: `Removing ${name}`, done: `Removed the alias ${name}.`, title: "The alias was not removed" };
  await act(place, { method: "DELETE", path: aliasPath(name), headers: { "If-Match": `"${model.id}"` } }, words);
}

// The stored models, their aliases and the jobs: reading the lists, and acting on their items.

import { itemsOf, modelPath, Problem, read } from "./api.js";
import { amend, state, update } from "./state.js";
import { attempt } from "./tasks.js";
import { when } from "./text.js";

const LONGEST_PAGE = 1000;
const CLOCK_SLACK = 120_000; // milliseconds, for a dialog left open and for clocks that differ
const loading = {}; // an AbortController for each list

export const aliasesOf = (id) => state.aliases.filter(({ model_id }) => model_id === id).map(({ name }) => name);

export const nameOf = ({ id, description }) => description || state.sources.get(id) || id;

export const isActive = (job) => job.status === "queued" || job.status === "running";

export const isDeleted = (id) =>
  read({ path: modelPath(id) }).then(
    () => false,
    ({ status }) => status === 404,
  );

export const refreshModels = () =>
  load("models", async (signal, count) => {
    const { search } = state;
    const aliases = await first(Infinity, itemsOf("v1/aliases", { signal }));
    signal.throwIfAborted();
    update({ aliases });
    // The service filters by tag. Any other search reads through the list.
    const tag = search.match(/^tag:(.+)/s)?.[1];
    const isRanked = !tag && search.trim();
    const limit = isRanked ? LONGEST_PAGE : Math.min(count + 1, LONGEST_PAGE);
    const models = itemsOf("v1/models", { limit, options: tag ? [["tag", tag]] : [], signal });
    const found = isRanked ? ranked(await first(Infinity, models), search) : await first(count + 1, models);
    return { search, items: found.slice(0, count), more: found.length > count };
  });

/** The models that match, best first. Any short word is inside some id, so only a long one is sought there. */
function ranked(models, search) {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const phrase = words.join(" ");
  const rankOf = ({ id, description, tags }) => {
    const names = [description, state.sources.get(id), tags, aliasesOf(id)]
      .flat()
      .filter(Boolean)
      .map((name) => name.toLowerCase());
    const isFound = (word) => names.some((name) => name.includes(word)) || (word.length >= 6 && id.includes(word));
    return [names.includes(phrase), names.some((name) => name.includes(phrase)), words.every(isFound)].indexOf(true);
  };
  const byRank = Object.groupBy(models, rankOf);
  return [0, 1, 2].flatMap((rank) => byRank[rank] ?? []);
}

/** Jobs under way come first, however old. Unless `deep`, it reads back only to those that may have changed. */
export const refreshJobs = (deep = false) =>
  load("jobs", async (signal, count) => {
    const oldest = state.jobs.items.findLast(isActive)?.id ?? state.jobs.items[0]?.id;
    const jobs = [];
    const limit = deep ? LONGEST_PAGE : Math.min(4 * count, LONGEST_PAGE);
    for await (const job of itemsOf("v1/jobs", { limit, signal })) {
      jobs.push(job);
      const isFarEnough = jobs.length >= LONGEST_PAGE || (!deep && jobs.some(({ id }) => id === oldest));
      if (isFarEnough && jobs.filter((one) => !isActive(one)).length > count) break;
    }
    const fitted = jobs.filter(({ kind, model_id }) => kind === "fit" && model_id && !state.sources.has(model_id));
    if (fitted.length) {
      update({ sources: new Map([...state.sources, ...fitted.map(({ model_id, source }) => [model_id, source])]) });
      refreshModels();
    }
    const ended = jobs.filter((job) => !isActive(job));
    const items = [...jobs.filter(isActive), ...ended.slice(0, count)];
    await noteDeleted(items.filter(({ id }) => !state.jobs.items.some((known) => known.id === id)));
    return { items, more: ended.length > count };
  });

/** A job outlives its model. */
export async function noteDeleted(jobs = state.jobs.items) {
  const ids = new Set(jobs.map(({ model_id }) => model_id).filter((id) => id && !state.deleted.has(id)));
  const gone = await Promise.all([...ids].map(async (id) => ((await isDeleted(id)) ? id : [])));
  if (gone.flat().length) update({ deleted: new Set([...state.deleted, ...gone.flat()]) });
}

export const refreshAll = () => Promise.all([refreshJobs(true), refreshModels()]);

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
    const found = await fetchItems(signal, count);
    signal.throwIfAborted();
    amend(list, { ...found, problem: null });
  } catch (problem) {
    if (signal.aborted) return;
    if (!(problem instanceof Problem)) throw problem;
    // For want of a key, the header says enough.
    amend(list, problem.status === 401 ? { items: [], more: false, problem: null } : { problem });
  }
}

async function first(count, items) {
  const found = [];
  for await (const item of items) if (found.push(item) === count) break;
  return found;
}

async function act(about, request, { doing, done, title }) {
  const problem = await attempt("catalog", { title, about }, async (step) => {
    await step(doing, request);
    update({ status: done, naming: null });
  });
  await Promise.all([refreshModels(), refreshJobs(), noteDeleted()]);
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

/** What becomes of a model that loses an alias. One that has expired is kept by its aliases alone. */
function fateOf({ id, expires_at }, alias) {
  if (!expires_at || aliasesOf(id).some((other) => other !== alias)) return `The model ${id} stays.`;
  if (new Date(expires_at) > Date.now() + CLOCK_SLACK) return `The model ${id} stays until ${when(expires_at)}.`;
  return `The model ${id} will be deleted for good: its time is up, and only this alias keeps it.`;
}

/** The change holds only if the alias still names what the page showed, so no one else's move is overwritten. */
export async function setAlias(name, model, place) {
  const holder = state.aliases.find((alias) => alias.name === name)?.model_id;
  if (holder && holder !== model.id) {
    const held = await read({ path: modelPath(holder) }).catch(() => ({ id: holder }));
    if (!confirm(`“${name}” now names ${holder}. Move it to ${model.id}? ${fateOf(held, name)}`)) return;
  }
  const headers = holder ? { "If-Match": `"${holder}"` } : { "If-None-Match": "*" };
  const words = {
    doing: `Setting ${name}`,
    done: `${name} now names ${nameOf(model)}.`,
    title: "The alias was not set",
  };
  await act(place, { method: "PUT", path: aliasPath(name), options: [["model_id", model.id]], headers }, words);
}

export async function removeAlias(name, model, place) {
  if (!confirm(`Remove the alias “${name}”? Requests that use it will fail. ${fateOf(model, name)}`)) return;
  const words = { doing: `Removing ${name}`, done: `Removed the alias ${name}.`, title: "The alias was not removed" };
  await act(place, { method: "DELETE", path: aliasPath(name), headers: { "If-Match": `"${model.id}"` } }, words);
}

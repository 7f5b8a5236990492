// All that the page knows. Actions change it through `update`, and views/ draws the whole screen from it.

export const state = {
  key: "",
  access: "open", // open (the service has no keys), needed, checking, wrong, read or full

  // What the next analysis will be: {table, stored, settings}. With `stored`, a model that exists already, the table
  // is scored and may be absent. Without, the table is fitted. `settings` maps an option's name to a list of strings.
  draft: null,
  shown: null, // the last draft that gave a model, with its `model` and, once drawn, its `report`
  columns: [], // the table's column names, as far as they are known
  columnSearch: "",
  openGroups: [], // of settings
  download: { format: ["csv"] }, // settings that need no applying
  dragging: false,
  passedOver: [], // files that were dropped together with the table

  // Both by lane: analysis, download or catalog. A task ends only the earlier task of its own lane.
  tasks: {}, // {text, progress, stop, abort}
  refusals: {}, // {title, problem, again, about}
  status: "",
  showsCurl: false,

  search: "",
  models: { items: [], count: 10 }, // `count` are wanted; also `more`, `problem` and the `search` that found them
  jobs: { items: [], count: 5 },
  aliases: [],
  sources: new Map(), // a job's source, by the id of the model that it fitted
  naming: null, // {place, name} while an alias is being typed
};

const listeners = [];

export const subscribe = (listener) => listeners.push(listener);

export function update(changes = {}) {
  Object.assign(state, changes);
  for (const listener of listeners) listener(state);
}

/** Change some members of one of the state's objects. */
export const amend = (part, changes) => update({ [part]: { ...state[part], ...changes } });

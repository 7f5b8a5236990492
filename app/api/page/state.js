// All that the page knows. Actions change it through `update`, and views/ draws the whole screen from it.

/** What belongs to one analysis, as it is at the start. */
export const FRESH = {
  // What the next analysis will be: {table, samples, stored, settings}. With `stored`, a model that exists already, the
  // table is scored and may be absent. Without, it is fitted. `settings` maps an option's name to a list of strings.
  draft: null,
  shown: null, // the last draft that gave a model, with its `model` and, as they come, its `points` and `report`
  preview: null, // the draft's first rows: {columns, rows, sheets, sheet, request}
  passedOver: [], // files that were dropped together with the table
  columnSearch: "",

  view: { color_by: "", x_component: "", y_component: "" }, // of the plot; "" is automatic
  hiddenGroups: [],
  rowSearch: "",
  chosenRow: null, // {number, picture}

  download: {}, // settings that need no applying
  downloaded: null, // the last download: {name, warnings, again}
};

export const state = {
  ...FRESH,
  key: "",
  access: "open", // open (the service has no keys), needed, checking, wrong, withdrawn, read or full
  openGroups: [], // of settings
  dragging: false,

  // Both by lane: analysis, pictures, row, recall, download or catalog. A task ends only the earlier one of its lane.
  tasks: {}, // {text, progress, stop, abort}
  refusals: {}, // {title, problem, again, about}
  status: "",
  showsCurl: false,

  search: "",
  models: { items: [], count: 10 }, // `count` are wanted; also `more`, `problem` and the `search` that found them
  jobs: { items: [], count: 5 },
  aliases: [],
  sources: new Map(), // a job's source, by the id of the model that it fitted
  deleted: new Set(), // the ids of jobs' models that are no longer stored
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

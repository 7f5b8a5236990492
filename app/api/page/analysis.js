// From a table or a stored model to a report and scores, with the address following the model on show.

import { modelPath, parse, Problem, read } from "./api.js";
import { refreshModels } from "./catalog.js";
import { byId, save } from "./dom.js";
import { columnsRequest, EXAMPLE, fileName, modelRequest, reportRequest, scoresRequest } from "./requests.js";
import { loadSchema } from "./schema.js";
import { changesOf, differences, downloadOptions, readingOptions, settingsOf, withValue } from "./settings.js";
import { amend, state, update } from "./state.js";
import { attempt, cancel, dismiss, refuse } from "./tasks.js";
import { counted } from "./text.js";

const seen = new Map(); // what was shown for each model's id, so that Back brings its table and report back too

export function analyseTable(table, passedOver = []) {
  begin({ draft: { table, settings: {} }, passedOver });
  leaveAddress();
  apply();
}

export function analyseExample() {
  attempt("analysis", { title: "The example could not be fetched", again: analyseExample }, async (step) => {
    const { body } = await step("Fetching the example", { path: EXAMPLE });
    analyseTable(Object.assign(new File([body], "wine.csv", { type: "text/csv" }), { isExample: true }));
  });
}

export function refuseFolder(name) {
  const cause = "It is a folder. Drop one of the files in it.";
  refuse("analysis", { title: `${name} was not read`, problem: new Problem({ code: "folder", cause }) });
}

export function scoreTable(table) {
  const { model } = state.shown;
  update({ draft: { table, stored: model, settings: settingsOf(model) }, passedOver: [] });
  apply();
}

export function replaceTable(table) {
  amend("draft", { table });
  apply();
}

export const changeSettings = (settings) => amend("draft", { settings });

export function undoChanges() {
  cancel("analysis");
  changeSettings(state.shown.settings);
  apply();
}

export function takeRemedy(remedy) {
  const changes = changesOf(remedy);
  const isForDownload = ({ name }) => downloadOptions().includes(name);
  const changed = (settings, some) => some.reduce((all, { name, value }) => withValue(all, name, value), settings);
  update({ download: changed(state.download, changes.filter(isForDownload)) });
  changeSettings(
    changed(
      state.draft.settings,
      changes.filter((change) => !isForDownload(change)),
    ),
  );
  (changes.every(isForDownload) ? saveScores : apply)();
}

/** Make the draft what is on show. */
export async function apply() {
  const { draft } = state;
  const name = draft.table?.name ?? "the model";
  const task = { title: `${draft.table?.name ?? "The model"} could not be analysed`, again: apply };
  dismiss("download");
  const problem = await attempt("analysis", task, async (step) => {
    await step(`Analysing ${name}`, loadSchema());
    const model = await modelFor(draft, step);
    // What a derived model did not take on, such as an emptied list, must not look as if it had been applied.
    const settings = draft.stored ? { ...draft.settings, ...settingsOf(model) } : draft.settings;
    if (state.draft === draft) changeSettings(settings);
    const isDrawn = state.shown?.model === model && isSame(reportRequest(draft), reportRequest(state.shown));
    show({ ...draft, settings, model, report: isDrawn ? state.shown.report : null });
    if (!byId("settings").contains(document.activeElement)) byId("result-name").focus();
    if (!state.shown.report) {
      const report = await step(`Drawing the report on ${name}`, reportRequest(draft, model.id), ({ body }) =>
        body.text(),
      );
      show({ ...state.shown, report });
    }
    update({ status: `The report is ready, with ${counted(model.n_components, "component")}.` });
  });
  if (problem?.status === 404) checkShown();
  if ([413, 422].includes(problem?.status) && draft.table && !draft.stored) learnColumns(draft);
}

async function modelFor(draft, step) {
  const [request, { shown }] = [modelRequest(draft), state];
  if (!request) return draft.stored;
  // A new colour alone is no reason to store another model.
  if (shown && isSame(request, modelRequest(shown))) return shown.model;
  const model = await step(draft.stored ? "Changing the model" : `Analysing ${draft.table.name}`, request, parse);
  refreshModels();
  return model;
}

const isSame = (one, other) => one.table === other?.table && JSON.stringify(one) === JSON.stringify(other);

/** A refused table has no model to name its columns. If it cannot be read either, the refusal has said why. */
async function learnColumns(draft) {
  const columns = await read(columnsRequest(draft)).catch(() => null);
  if (columns && state.draft?.table === draft.table && state.refusals.analysis) update({ columns });
}

export async function saveScores() {
  const { shown, download } = state;
  const request = scoresRequest(shown, shown.model.id, download);
  const problem = await attempt(
    "download",
    { title: `${request.saveAs} was not made`, again: saveScores },
    async (step) => {
      const { body, warnings } = await step(`Scoring ${shown.table.name}`, request);
      save(body, request.saveAs);
      const note = " Labels that look like formulas got a ' in front. Download options can turn that off.";
      update({ status: `Downloaded ${request.saveAs}.${warnings.includes("labels_escaped") ? note : ""}` });
    },
  );
  if (problem?.status === 404) checkShown();
}

export const saveReport = () =>
  save(new Blob([state.shown.report], { type: "text/html" }), fileName(state.shown, "report.html"));

/** Show what the address names: after a link, a reload, Back or Forward. */
export async function followAddress() {
  const id = addressed();
  begin({});
  if (!id) return;
  const problem = await attempt(
    "analysis",
    { title: "The model was not opened", again: followAddress },
    async (step) => {
      const model = await step("Opening the model", { path: modelPath(id) }, parse);
      await step("Opening the model", loadSchema());
      history.replaceState(null, "", `#model=${model.id}`); // the address may have named an alias
      const earlier = seen.get(model.id);
      const { table, stored, settings } = earlier ?? { stored: model, settings: settingsOf(model) };
      update({ draft: { table, stored, settings }, shown: earlier ?? null });
      apply();
    },
  );
  if (problem?.status === 404) seen.delete(id);
}

/** Close the model on show if it has been deleted, from here or elsewhere. */
export async function checkShown() {
  const { shown } = state;
  if (!shown) return;
  const [isGone, isParentGone] = await Promise.all(
    [shown.model, shown.stored !== shown.model && shown.stored].map(isDeleted),
  );
  if (state.shown?.model !== shown.model) return;
  if (isGone) {
    const title = `${shown.model.description || shown.model.id} has been deleted`;
    const problem = new Problem({ code: "deleted", cause: `Its model, ${shown.model.id}, is no longer stored.` });
    const draft = shown.stored ? null : state.draft;
    cancel("download");
    begin({ draft, columns: state.columns });
    history.replaceState({ awaitsModel: true }, "", location.pathname);
    refuse("analysis", { title, problem, again: draft && apply });
  } else if (isParentGone) {
    amend("draft", { stored: shown.model });
    show({ ...state.shown, stored: shown.model });
  }
}

const isDeleted = (model) =>
  model &&
  read({ path: modelPath(model.id) }).then(
    () => false,
    ({ status }) => status === 404,
  );

function begin(changes) {
  cancel("analysis");
  dismiss("download");
  update({ draft: null, shown: null, columns: [], columnSearch: "", passedOver: [], status: "", ...changes });
}

function show(shown) {
  const { model, table, settings } = shown;
  const isReadAlike =
    state.shown &&
    state.shown.table === table &&
    !differences(settings, state.shown.settings).some((name) => readingOptions().includes(name));
  // A model does not name the columns that it left out, so those that are known already are kept.
  const columns = [...new Set([...(isReadAlike ? state.columns : []), ...columnsOf(shown.stored ?? model)])];
  seen.set(model.id, shown);
  if (addressed() !== model.id) moveAddress(null, `#model=${model.id}`);
  update({ shown, columns });
}

/** The table's own columns, in place of a category's indicators and a vector's elements. */
function columnsOf({ label_columns, columns, categorical_columns, vector_column }) {
  const categories = categorical_columns ?? [];
  const source = (name) =>
    vector_column && name.startsWith(`${vector_column}[`)
      ? vector_column
      : categories.find((one) => name.startsWith(`${one}=`));
  return [...label_columns, ...columns.map((name) => source(name) ?? name)];
}

const addressed = () => new URLSearchParams(location.hash.slice(1)).get("model");

/** The entry for a table that has no model yet is replaced by that of its model, so Back takes one press. */
const leaveAddress = () => moveAddress({ awaitsModel: true }, location.pathname);

const moveAddress = (entry, url) => history[history.state?.awaitsModel ? "replaceState" : "pushState"](entry, "", url);

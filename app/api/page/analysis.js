// From a table or a stored model to a result, with the address following the model on show.

import { modelPath, parse, Problem } from "./api.js";
import { isDeleted, refreshModels } from "./catalog.js";
import { byId } from "./dom.js";
import { drawPictures, fetchPoints } from "./pictures.js";
import { loadPreview, settingsThatStillApply } from "./preview.js";
import { EXAMPLE, isSame, modelRequest, previewRequest } from "./requests.js";
import { loadSchema } from "./schema.js";
import { changesOf, settingsOf, withChanges } from "./settings.js";
import { amend, FRESH, state, update } from "./state.js";
import { attempt, cancel, refuse } from "./tasks.js";

const LANES_OF_RESULT = ["download", "pictures", "row", "recall"];
const seen = new Map(); // the analysis behind each model's id, so that Back brings its table back too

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

/** Use the model on show as it is, on this table or, given none, by itself. */
export function scoreTable(table) {
  const { model, settings } = state.shown;
  const alone = { stored: model, settings: settingsOf(model) };
  // A model remembers its columns' roles, but not how its table was reshaped.
  const pivot = Object.fromEntries(Object.entries(settings).filter(([name]) => name.startsWith("pivot_")));
  begin({ draft: table ? { table, stored: model, settings: pivot } : alone, shown: { ...alone, model } });
  apply();
}

/** `files` are a new {table} or {samples}. */
export function replaceFiles(files) {
  const passedOver = state.passedOver.filter((file) => file !== files.samples);
  update({ draft: { ...state.draft, ...files }, passedOver });
  apply();
}

export const changeSettings = (settings) => amend("draft", { settings });

export function applySettings(settings) {
  changeSettings(settings);
  apply();
}

export const takeRemedy = (remedy) => applySettings(withChanges(state.draft.settings, changesOf(remedy)));

export function undoChanges() {
  const { table, samples, stored, settings } = state.shown;
  update({ draft: { table, samples, stored, settings } });
  apply();
}

/** Make the draft what is on show. */
export async function apply() {
  let { draft } = state;
  const isScoring = draft.stored && draft.table;
  const title = `${draft.table?.name ?? "The model"} could not be ${isScoring ? "scored" : "analysed"}`;
  const doing = draft.table ? `${isScoring ? "Scoring" : "Analysing"} ${draft.table.name}` : "Changing the model";
  LANES_OF_RESULT.forEach(cancel);
  let shown;
  const problem = await attempt("analysis", { title, again: apply }, async (step) => {
    await step(doing, loadSchema());
    if (draft.table) draft = settle(draft, await step(doing, settingsThatStillApply(draft)));
    const model = await modelFor(draft, (request) => step(doing, request, parse));
    // What a derived model did not take on, such as an emptied list, must not look as if it had been applied.
    if (!draft.table) draft = settle(draft, { ...draft.settings, ...settingsOf(model) });
    // A table is on show only once the model has taken it.
    shown = { ...draft, model, points: isScoring && (await fetchPoints({ ...draft, model }, step)) };
  });
  if (shown) {
    show(shown);
    if (!byId("settings")?.contains(document.activeElement)) byId("result-name").focus();
    drawPictures();
  }
  if (problem?.status === 404) checkShown();
  if (draft.table && (shown || [413, 422].includes(problem?.status))) await showPreview(draft);
}

/** The preview also tells which of a workbook's sheets was read. */
async function showPreview(draft) {
  await loadPreview(draft);
  const { shown, preview } = state;
  const isOfShown = shown?.table && isSame(previewRequest(shown), preview?.request);
  if (isOfShown && preview.sheets?.length) amend("shown", { sheet: preview.sheet });
}

/** Correct a draft's settings, on screen too unless more has been typed meanwhile. */
function settle(draft, settings) {
  const settled = { ...draft, settings };
  if (state.draft === draft) update({ draft: settled });
  return settled;
}

async function modelFor(draft, send) {
  const [request, { shown }] = [modelRequest(draft), state];
  if (!request) return draft.stored;
  if (shown && isSame(request, modelRequest(shown))) return shown.model;
  const model = await send(request);
  refreshModels();
  return model;
}

/** Show what the address names: after a link, a reload, Back or Forward. */
export async function followAddress() {
  const id = addressed();
  begin({});
  if (!id) return;
  const task = { title: "The model was not opened", again: followAddress };
  const problem = await attempt("analysis", task, async (step) => {
    const model = await step("Opening the model", { path: modelPath(id) }, parse);
    await step("Opening the model", loadSchema());
    history.replaceState(null, "", `#model=${model.id}`); // the address may have named an alias
    const draft = seen.get(model.id) ?? { stored: model, settings: settingsOf(model) };
    update({ draft, shown: draft.stored && draft.table ? null : { ...draft, model } });
    apply();
  });
  if (problem?.status === 404) seen.delete(id);
}

/** Close the model on show if it has been deleted, from here or elsewhere. */
export async function checkShown() {
  const { shown } = state;
  if (!shown) return;
  const { model, stored } = shown;
  const [isGone, isParentGone] = await Promise.all([
    isDeleted(model.id),
    stored && stored !== model && isDeleted(stored.id),
  ]);
  if (state.shown?.model !== model) return;
  if (isGone) {
    const title = `${model.description || model.id} has been deleted`;
    const problem = new Problem({ code: "deleted", cause: `Its model, ${model.id}, is no longer stored.` });
    const draft = stored ? null : state.draft;
    begin({ draft, preview: draft && state.preview });
    history.replaceState({ awaitsModel: true }, "", location.pathname);
    refuse("analysis", { title, problem, again: draft && apply });
  } else if (isParentGone) {
    amend("draft", { stored: model });
    show({ ...state.shown, stored: model });
  }
}

function begin(changes) {
  ["analysis", ...LANES_OF_RESULT].forEach(cancel);
  update({ ...FRESH, status: "", ...changes });
}

function show(shown) {
  const { table, samples, stored, settings, model } = shown;
  seen.set(model.id, { table, samples, stored, settings });
  if (addressed() !== model.id) moveAddress(null, `#model=${model.id}`);
  update({ shown, downloaded: null, chosenRow: null });
}

const addressed = () => new URLSearchParams(location.hash.slice(1)).get("model");

/** The entry for a table that has no model yet is replaced by that of its model, so Back takes one press. */
const leaveAddress = () => moveAddress({ awaitsModel: true }, location.pathname);

const moveAddress = (entry, url) => history[history.state?.awaitsModel ? "replaceState" : "pushState"](entry, "", url);

// From a table or a stored model to a report and scores.

import { perform, say } from "./activity.js";
import { parse } from "./api.js";
import { byId, counted, element, save } from "./dom.js";
import { learnColumns, learnModel } from "./labels.js";
import { models } from "./models.js";
import { problemCard } from "./problem.js";
import { remediesFor } from "./remedies.js";
import { hideResult, showModel, showReport } from "./result.js";
import * as settings from "./settings.js";

const PASSING = [0, 408, 502, 503, 504]; // statuses that may be different next time; 0 is no answer

// Either `table` is fitted, or `stored` is a model that was opened and `table`, if any, is only scored by it.
// `model` is on show, `recipe` is the request that made it, and `reading` is how the table was read for it.
let now = {};
let lacksKey = null; // the work to take up again once there is a key

export function analyseTable(table) {
  begin({ table });
  history.replaceState(null, "", location.pathname);
  attempt(`${table.name} could not be analysed`, analyse);
}

export function openModel(id) {
  begin({});
  attempt("The model could not be opened", async (step) => {
    const stored = await parse(await step("Opening the model", { path: pathOf(id) }));
    settings.resetSettings({ n_components: stored.n_components, scaling: stored.scaling });
    now = { stored, model: stored };
    now.recipe = JSON.stringify(modelRequest());
    await analyse(step);
  });
}

export function scoreTable(table) {
  now.table = table;
  applySettings();
}

export function applySettings() {
  attempt(`${now.table?.name ?? "The model"} could not be analysed`, analyse);
}

export const resume = () => lacksKey?.();

export const saveReport = () => save(now.report, fileName("report.html"));

export function saveScores() {
  attempt("The scores could not be made", async (step) => {
    const request = {
      method: "POST",
      path: `${pathOf(now.model.id)}/transform`,
      options: [...now.reading, ["format", "csv"]],
      table: now.table,
      saveAs: fileName("scores.csv"),
    };
    save(await step("Scoring the rows", request), request.saveAs);
    say(`Downloaded ${request.saveAs}.`);
  });
}

const pathOf = (id) => `v1/models/${encodeURIComponent(id)}`;

const fileName = (ending) => `${now.table?.name.replace(/\.\w+(\.gz)?$/, "") || now.model.id}-${ending}`;

function begin(state) {
  now = state;
  settings.resetSettings();
  hideResult();
  byId("workspace").hidden = false;
  byId("settings").hidden = !state.table;
}

function modelRequest() {
  if (now.stored) return { method: "POST", path: `${pathOf(now.stored.id)}/derive`, options: settings.fitOptions() };
  const options = [...settings.fitOptions(), ...settings.readingOptions(), ["description", now.table.name]];
  return { method: "POST", path: "v1/models", options, table: now.table };
}

async function analyse(step) {
  const { table, stored } = now;
  const [request, reading] = [modelRequest(), settings.readingOptions()];
  settings.offerTableSettings(Boolean(table));
  // A new colour alone is no reason to store another model.
  if (JSON.stringify(request) !== now.recipe) {
    now.model = await parse(await step("Fitting the model", request));
    now.recipe = JSON.stringify(request);
    models.showNewest();
  }
  now.reading = reading;
  learnModel(now.model);
  showModel(now.model);
  byId("settings").hidden = false;
  byId("save-scores").hidden = !table;
  byId("add-rows").hidden = !stored;
  if (!byId("settings").contains(document.activeElement)) byId("result-name").focus();

  const rows = table && { method: "POST", table, options: [...reading, ...settings.colourOptions()] };
  const path = `${pathOf(now.model.id)}/report`;
  now.report = await step("Drawing the report", { path, saveAs: fileName("report.html"), ...rows });
  showReport(await now.report.text());
  say(`The report is ready, with ${counted(now.model.n_components, "component")}.`);
}

async function attempt(title, work) {
  lacksKey = null;
  byId("refusal").replaceChildren();
  settings.suggestSettings("");
  try {
    await perform(work);
  } catch (problem) {
    const again = () => attempt(title, work);
    const retry = element("p", {}, element("button", { onclick: again }, "Try again"));
    const more = problem.status === 422 ? advice(problem) : [PASSING.includes(problem.status) && retry];
    byId("refusal").append(problemCard(title, problem, ...more));
    say(`${title}.`);
    if (problem.status === 401) lacksKey = again;
    if (problem.status === 404) now.recipe = null; // the model was deleted, so the next analysis makes it anew
    byId(lacksKey ? "key" : "refusal").focus();
  }
}

function advice(problem) {
  learnColumns(problem.places.map(({ column }) => column).filter(Boolean));
  settings.suggestSettings(problem.message);
  const buttons = remediesFor(problem).map(([caption, change]) => {
    const onclick = () => {
      change();
      applySettings();
    };
    return element("button", { onclick }, caption);
  });
  return [
    buttons.length && element("p", { className: "buttons" }, ...buttons),
    element("p", { className: "hint" }, "The options named here are under Settings. Change them, and apply."),
  ];
}

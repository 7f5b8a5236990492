// The model on show: its figures, its warnings and its downloads.

import { analyseTable, replaceFiles, scoreTable, undoChanges } from "../analysis.js";
import { nameOf } from "../catalog.js";
import { button, buttonRow, chooseFile, h, hint } from "../dom.js";
import { download, downloadSettings, mendDownload, saveReport } from "../downloads.js";
import { fieldOf, LISTED_NAMES, wordsFor } from "../fields.js";
import { downloadsOf } from "../requests.js";
import { differences, downloadOptions, offered, settingsOf } from "../settings.js";
import { amend } from "../state.js";
import { figure, listing, number, percent } from "../text.js";
import { field, group } from "./controls.js";
import { identity } from "./lists.js";
import { refusalCard, remedyButtons } from "./messages.js";
import { sheetButtons } from "./preview.js";

export function resultCard(state) {
  const { shown, refusals } = state;
  const { model, table, stored } = shown;
  const fact = ([name, value]) => h("div", { key: name }, h("dt", {}, name), h("dd", {}, value));
  return h("section", { id: "result", class: "card", "aria-labelledby": "result-name" },
    h("div", {},
      h("h2", { id: "result-name", tabindex: -1 }, titleOf(shown)),
      identity(state, model, "result"),
    ),
    refusalCard(state, "catalog", "result"),
    !refusals.analysis && sheetButtons(state),
    unappliedNote(state),
    h("dl", { id: "facts" }, Object.entries(factsOf(shown)).map(fact)),
    stored && fixedOptions(model),
    warnings(shown),
    downloadButtons(state),
    refusalCard(state, "download"),
    downloadNote(state),
    table
      ? group(state, "download", "Download options", () => downloadOptions().map((name) => downloadField(state, name)))
      : hint("A model does not keep its table. Score one to plot its rows and download their scores."),
  );
}

function titleOf({ model, table, stored, sheet }) {
  const read = sheet ? `, sheet “${sheet}”` : "";
  return stored && table ? `${table.name}${read}, scored by ${nameOf(model)}` : `${nameOf(model)}${read}`;
}

function factsOf({ model, stored, regression }) {
  const error = regression?.coefficients.length === 1 && regression.cv_rmse?.[model.n_components - 1];
  return {
    [stored ? "Rows fitted" : "Rows"]: number(model.n_samples),
    Columns: number(model.n_features),
    Components: number(model.n_components),
    "Variance kept": percent(model.retained_variance_ratio),
    ...(model.target_column && { Predicts: model.target_column }),
    ...(error && { "Error on new rows (RMSE)": figure(error) }),
  };
}

/** Until an analysis that is under way has ended, these would be the earlier model's. */
function downloadButtons({ shown, tasks, view }) {
  const { table, stored, report, reportView } = shown;
  const disabled = Boolean(tasks.analysis);
  const scoring = table ? "Score another table" : "Score a table with this model";
  const saving = (kind, index) =>
    button(`Download ${kind}`, () => download(kind), { key: kind, class: !index && "primary", disabled });
  return h("p", { class: "buttons" },
    downloadsOf(shown).map(saving),
    report && button("Download report", saveReport, { key: "report", disabled: disabled || reportView !== view }),
    button(scoring, () => chooseFile(scoreTable), { key: "score", disabled }),
    table && stored && button("Show the model alone", () => scoreTable(), { key: "alone" }),
  );
}

function downloadField(state, name) {
  const change = (settings) => amend("download", { [name]: settings[name] });
  return field(name, downloadSettings(state), change);
}

function downloadNote({ downloaded }) {
  const take = (remedy) => mendDownload(remedy, downloaded.again);
  const worded = (warning) => [h("p", {}, warning.cause), remedyButtons(warning, downloadOptions(), {}, take)];
  return downloaded?.warnings.length > 0 &&
    h("div", { id: "download-note", class: "note", role: "alert" },
      h("strong", {}, `About ${downloaded.name}`),
      downloaded.warnings.map(worded),
    );
}

const isSuspicion = ({ code }) => /^(suspect|dominant)_/.test(code);

/** A model's warnings are about the rows that were fitted. A table that it scores has its own. */
function warnings(shown) {
  const { model, stored, table, settings, points } = shown;
  const names = offered(shown);
  const item = (warning, held, possible = names) =>
    h("li", {}, h("p", {}, warning.cause), remedyButtons(warning, possible, held));
  const held = { ...settingsOf(model, names), ...settings };
  const gravestFirst = model.warnings.toSorted((one, other) => isSuspicion(other) - isSuspicion(one));
  const ofTable = stored && table ? points.warnings.map((warning) => item(warning, settings)) : [];
  const ofModel = gravestFirst.map((warning) => item(warning, held, stored && table ? [] : names));
  const origin = stored && ofModel.length > 0 &&
    h("li", { class: "hint" }, "From when the model was fitted. To read that table another way, drop it again.");
  const items = [...ofTable, origin, ...ofModel].filter(Boolean);
  return items.length > 0 && h("ul", { id: "warnings", "aria-label": "Warnings" }, items);
}

function unappliedNote({ draft, shown, tasks }) {
  if (tasks.analysis || draft.table !== shown.table) return null;
  const changed = differences(draft.settings, shown.settings).map(fieldOf);
  const labels = new Set(changed.map(({ role, label }) => (role ? "Columns" : label)));
  if (changed.some(({ name }) => name === "n_components")) labels.delete(fieldOf("selection").label);
  if (draft.samples !== shown.samples) labels.add("Sample sheet");
  if (!labels.size) return null;
  return h("div", { id: "unapplied", class: "note" },
    h("p", {},
      h("strong", {}, "Not applied: "),
      listing.format([...labels].map((label) => `“${label}”`)),
      ". These figures, the report and the downloads are for the earlier settings.",
    ),
    buttonRow([h("button", { form: "settings" }, "Apply now"), button("Undo the changes", undoChanges)]),
  );
}

/** The options that a stored model was fitted with, and that its settings cannot show. */
function fixedOptions(model) {
  const settings = settingsOf(model, LISTED_NAMES.filter((name) => fieldOf(name).needsRows));
  const usual = { solver: ["exact"], preprocess: ["none"] };
  const captions = differences({ ...usual, ...settings }, usual)
    .map(fieldOf)
    .map((one) => `${one.label}: ${settings[one.name].map((value) => wordsFor(one, value)).join(", ")}`);
  if (model.limits) captions.push(`Alarms calibrated to ${percent(model.limits.false_alarm_rate)} of normal rows`);
  return captions.length > 0 && hint(captions.join(" · "));
}

export function passedOverNote({ passedOver, draft }) {
  if (!passedOver.length) return null;
  const names = listing.format(passedOver.map(({ name }) => name));
  const instead = (file) => analyseTable(file, [draft.table, ...passedOver.filter((other) => other !== file)]);
  const uses = (file) => [
    button(`Analyse ${file.name} instead`, () => instead(file)),
    button(`Use ${file.name} as the sample sheet`, () => replaceFiles({ samples: file })),
  ];
  return h("div", { id: "passed-over", class: "note" },
    h("p", {}, `One table is analysed at a time, so this leaves out ${names}.`),
    buttonRow(passedOver.map((file) => !file.isFolder && uses(file))),
  );
}

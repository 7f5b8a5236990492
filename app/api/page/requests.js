// The requests behind an analysis, which is {table, samples, stored, settings}.

import { modelPath } from "./api.js";
import { fieldOf } from "./fields.js";
import { takes } from "./schema.js";
import { derivable, differences, given, inForce, settingsOf, tableOptions } from "./settings.js";

export const EXAMPLE = "page/wine.csv";

/** What can be downloaded for each of a table's rows, and the operation that gives it. */
const DOWNLOADS = { predictions: "predict", recommendations: "recommend", scores: "transform" };

/** Those that an analysis has, the likeliest to be wanted first. */
export function downloadsOf({ table, settings, stored, model = stored }) {
  const has = {
    predictions: model?.target_column ?? given(settings, "target_column")[0],
    recommendations: given(settings, "pivot_index")[0] || /\.(npz|mtx)(\.gz)?$/i.test(table?.name),
    scores: true,
  };
  return Object.keys(DOWNLOADS).filter((kind) => table && has[kind]);
}

const pairs = (settings, names, valuesOf = given) =>
  [...names].flatMap((name) => valuesOf(settings, name).map((value) => [name, value]));

export const isSame = (one, other) =>
  one?.table === other?.table && one?.samples === other?.samples && JSON.stringify(one) === JSON.stringify(other);

export const fileName = ({ table, stored }, ending) =>
  `${table?.name.replace(/\.\w+(\.gz)?$/, "") || stored?.id || "table"}-${ending}`;

const posting = ({ table, samples }, path, options) => ({ method: "POST", path, options, table, samples });

/** The request that makes the model, or null if the stored model will do as it is. Scoring a table never changes it. */
export function modelRequest(analysis) {
  const { table, stored, settings } = analysis;
  if (stored) return table ? null : deriveRequest(stored, settings);
  const description = given(settings, "description").length ? settings.description : [table.name];
  return posting(analysis, "v1/models", pairs({ ...settings, description }, takes.fit.keys()));
}

/** A child inherits what is not sent. So a return to a default is spelled out, and an emptied field changes nothing. */
function deriveRequest(stored, settings) {
  const isOwn = (name) => fieldOf(name).notInherited;
  const changed = differences(settings, settingsOf(stored)).filter(
    (name) => isOwn(name) || inForce(settings, name).length,
  );
  const names = derivable(stored).filter((name) => changed.includes(name) || isOwn(name));
  if (!names.some((name) => changed.includes(name))) return null;
  const options = pairs(settings, names, inForce);
  const { description } = stored; // two models of one name could not be told apart in the list
  if (description && !names.includes("description") && !description.endsWith(" (changed)")) {
    options.push(["description", `${description} (changed)`]);
  }
  return { method: "POST", path: `${modelPath(stored.id)}/derive`, options };
}

/** Apply a model to the table, read as the analysis reads it. `more` are settings of this request alone. */
function applying(analysis, operation, path, more = {}) {
  const isTaken = (name) => takes[operation].has(name);
  const options = [
    ...pairs(analysis.settings, tableOptions(analysis).filter(isTaken)),
    ...pairs(more, Object.keys(more).filter(isTaken)),
  ];
  return posting(analysis, path, options);
}

/** `view` is the plot's: {color_by, x_component, y_component}, each a string that may be empty. */
const viewSettings = (view) => Object.fromEntries(Object.entries(view).map(([name, value]) => [name, [value]]));

export function reportRequest(analysis, id, view) {
  const { table, settings } = analysis;
  const [path, saveAs] = [`${modelPath(id)}/report`, fileName(analysis, "report.html")];
  if (!table) return { path, options: pairs(settings, ["x_component", "y_component"]), saveAs };
  return { ...applying(analysis, "reportRows", path, { ...viewSettings(view), table_name: [table.name] }), saveAs };
}

export const pointsRequest = (analysis, id, view) =>
  applying(analysis, "reportRows", `page/models/${id}/points`, viewSettings(view));

export const contributionsRequest = (analysis, id, row) =>
  applying(analysis, "plotRows", `${modelPath(id)}/plots/contributions`, { row: [String(row)] });

export const recallRequest = (analysis, id) => applying(analysis, "recall", `${modelPath(id)}/recall`);

export function downloadRequest(analysis, id, kind, download) {
  const operation = DOWNLOADS[kind];
  const formats = takes[operation].get("format")?.enum ?? ["json"];
  const format = [download.format?.[0], "csv", "json"].find((one) => formats.includes(one));
  const own = kind === "scores" ? download : { exact_labels: download.exact_labels };
  const request = applying(analysis, operation, `${modelPath(id)}/${operation}`, { ...own, format: [format] });
  return { ...request, saveAs: fileName(analysis, `${kind}.${format}`) };
}

/** Without the columns' roles, so that it shows every column, and the role that each has by itself. */
export function previewRequest(analysis) {
  const isWanted = (name) => takes.preview.has(name) && !isRole(analysis.settings, name);
  const names = [...tableOptions(analysis), "checks"].filter(isWanted);
  return posting(analysis, "v1/tables/preview", pairs(analysis.settings, names));
}

/** Columns are left out before a table is flipped, so then those go by the names in the file, and not the preview's. */
export const isRole = (settings, name) =>
  fieldOf(name).role && !(name === "ignore_columns" && given(settings, "transpose")[0] === "true");

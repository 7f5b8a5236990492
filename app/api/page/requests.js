// The requests behind an analysis, which is {table, stored, settings}.

import { modelPath } from "./api.js";
import { fieldOf } from "./fields.js";
import { takes } from "./schema.js";
import { derivable, differences, given, inForce, readingOptions, reportOptions, settingsOf } from "./settings.js";

export const EXAMPLE = "page/wine.csv";

const pairs = (settings, names, valuesOf = given) =>
  [...names].flatMap((name) => valuesOf(settings, name).map((value) => [name, value]));

export const fileName = ({ table, stored }, ending) =>
  `${table?.name.replace(/\.\w+(\.gz)?$/, "") || stored?.id || "table"}-${ending}`;

/** The request that makes the model, or null if the stored model will do as it is. */
export function modelRequest({ table, stored, settings }) {
  if (!stored) {
    const description = given(settings, "description").length ? settings.description : [table.name];
    return { method: "POST", path: "v1/models", options: pairs({ ...settings, description }, takes.fit.keys()), table };
  }
  // A child inherits what is not sent. So a return to a default is spelled out, and an emptied field changes nothing.
  const isOwn = (name) => fieldOf(name).notInherited;
  const changed = differences(settings, settingsOf(stored)).filter(
    (name) => isOwn(name) || inForce(settings, name).length,
  );
  const names = derivable(stored).filter((name) => changed.includes(name) || isOwn(name));
  if (!names.some((name) => changed.includes(name))) return null;
  return { method: "POST", path: `${modelPath(stored.id)}/derive`, options: pairs(settings, names, inForce) };
}

export function reportRequest(analysis, id) {
  const { table, settings } = analysis;
  const options = pairs(settings, reportOptions(table));
  if (table && takes.reportRows.has("table_name")) options.push(["table_name", table.name]);
  const saveAs = fileName(analysis, "report.html");
  return { method: table ? "POST" : "GET", path: `${modelPath(id)}/report`, options, table, saveAs };
}

export function scoresRequest(analysis, id, download) {
  const options = [...pairs(analysis.settings, readingOptions()), ...pairs(download, takes.transform.keys())];
  const saveAs = fileName(analysis, `scores.${download.format[0]}`);
  return { method: "POST", path: `${modelPath(id)}/transform`, options, table: analysis.table, saveAs };
}

export function columnsRequest({ table, settings }) {
  const options = pairs(
    settings,
    readingOptions().filter((name) => name !== "missing"),
  );
  return { method: "POST", path: "page/columns", options, table };
}

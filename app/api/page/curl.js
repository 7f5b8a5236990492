// What is on screen, as a shell script.

import { urlOf } from "./api.js";
import { downloadSettings } from "./downloads.js";
import { downloadRequest, downloadsOf, EXAMPLE, fileName, modelRequest, reportRequest } from "./requests.js";

const NEW_MODEL = "{model}";
const EXAMPLE_COPY = "pca-example-wine.csv"; // a name that is unlikely to overwrite a file of the user's own

/** Make the model, unless it is a stored one, and then use that very model. The key is left to a variable. */
export function script(state) {
  const { draft, shown, view, key } = state;
  const analysis = shown ?? draft;
  const making = modelRequest(analysis);
  const id = making ? NEW_MODEL : analysis.stored.id;
  const answer = fileName(analysis, "model.json");
  const command = (request) => curl(request, key).replace(encodeURIComponent(NEW_MODEL), `'"$MODEL"'`);
  return [
    analysis.table?.isExample && curl({ path: EXAMPLE, saveAs: EXAMPLE_COPY }),
    making && curl({ ...making, saveAs: answer }, key),
    making && `MODEL=$(grep -o '"id":"[^"]*' ${quote(`./${answer}`)} | cut -d'"' -f4)`,
    command(reportRequest(analysis, id, view)),
    ...downloadsOf(analysis).map((kind) => command(downloadRequest(analysis, id, kind, downloadSettings(state)))),
  ]
    .filter(Boolean)
    .join("\n\n");
}

function curl(request, key) {
  const { method = "GET", options = [], table, samples, saveAs } = request;
  const lines = [`curl --fail-with-body ${method === "GET" || table ? "" : `-X ${method} `}${quote(urlOf(request))}`];
  if (key) lines.push('-H "Authorization: Bearer $API_KEY"');
  if (table) {
    // Unlike -F, --form-string gives no meaning to a value's @, < or ;.
    lines.push(...options.map(([name, value]) => `--form-string ${quote(`${name}=${value}`)}`));
    if (samples) lines.push(`-F ${quote(`samples=@${formPath(samples.name)}`)}`);
    lines.push(`-F ${quote(`file=@${formPath(table.isExample ? EXAMPLE_COPY : table.name)}`)}`);
  }
  return [...lines, `-o ${quote(`./${saveAs}`)}`].join(" \\\n  ");
}

const formPath = (name) => (/^\w[\w.-]*$/.test(name) ? name : `"./${name.replace(/["\\]/g, "\\$&")}"`);

function quote(word) {
  if (/^[\w@:,./=-]+$/.test(word)) return word;
  // A terminal acts on pasted control characters, even between quotes.
  const spelled = (control) => `'$'\\x${control.charCodeAt(0).toString(16).padStart(2, "0")}''`;
  return `'${word.replaceAll("'", "'\\''").replace(/[\0-\x1f\x7f]/g, spelled)}'`;
}
